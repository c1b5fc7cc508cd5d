from typing import Any

from mlagents_envs.envs.unity_aec_env import UnityAECEnv
from mlagents_envs.exception import UnityWorkerInUseException
from mlagents_envs.registry import default_registry
from samesight.protocol.channels import EngineConfigurationChannel, EnvironmentParametersChannel, StatsSideChannel

_PORTS = range(6000, 7000)


class PettingZooEnvFactory:
    def __init__(self, env_id: str) -> None:
        self.env_id = env_id

    def env(self, seed: int | None = None, **kwargs: Any) -> UnityAECEnv:
        """Start the registry's entry, on the first free port from 6000 unless a `base_port` is given."""
        if "side_channels" not in kwargs:
            kwargs["side_channels"] = [EngineConfigurationChannel(), EnvironmentParametersChannel(), StatsSideChannel()]
        if seed is not None:
            kwargs["seed"] = seed
        *spare, last = [kwargs.pop("base_port")] if "base_port" in kwargs else _PORTS
        for port in spare:
            try:
                return UnityAECEnv(default_registry[self.env_id].make(base_port=port, **kwargs), seed)
            except UnityWorkerInUseException:
                continue
        return UnityAECEnv(default_registry[self.env_id].make(base_port=last, **kwargs), seed)
