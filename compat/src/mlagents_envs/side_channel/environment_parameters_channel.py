from samesight.protocol.channels import EnvironmentParametersChannel

__all__ = ["EnvironmentParametersChannel"]
