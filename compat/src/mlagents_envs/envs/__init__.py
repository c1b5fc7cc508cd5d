"""Wrappers with the call shapes of gym 0.21 and PettingZoo 1.15. `samesight.envs` has today's."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`envs.ThreeDBall` makes the registry's `3DBall`. The registry is read only when an environment is made."""
    if not name[:1].isupper():
        raise AttributeError(f"module 'mlagents_envs.envs' has no attribute {name!r}")
    from mlagents_envs.envs.pettingzoo_env_factory import PettingZooEnvFactory

    return PettingZooEnvFactory("3" + name.removeprefix("Three") if name.startswith("Three") else name)
