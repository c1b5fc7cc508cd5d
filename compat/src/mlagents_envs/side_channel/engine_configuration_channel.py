from samesight.protocol.channels import EngineConfig, EngineConfigurationChannel

__all__ = ["EngineConfig", "EngineConfigurationChannel"]
