from samesight.protocol.side_channels import IncomingMessage

__all__ = ["IncomingMessage"]
