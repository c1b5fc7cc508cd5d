from samesight.protocol.channels import RawBytesChannel

__all__ = ["RawBytesChannel"]
