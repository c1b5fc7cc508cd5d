from samesight.protocol.channels import FloatPropertiesChannel

__all__ = ["FloatPropertiesChannel"]
