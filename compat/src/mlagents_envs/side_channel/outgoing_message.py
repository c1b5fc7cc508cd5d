from samesight.protocol.side_channels import OutgoingMessage

__all__ = ["OutgoingMessage"]
