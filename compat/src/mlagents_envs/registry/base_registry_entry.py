from abc import ABC, abstractmethod
from typing import Any

from mlagents_envs.base_env import BaseEnv


class BaseRegistryEntry(ABC):
    """A named way to make an environment."""

    def __init__(self, identifier: str, expected_reward: float | None, description: str | None) -> None:
        self.identifier, self.expected_reward, self.description = identifier, expected_reward, description

    @abstractmethod
    def make(self, **kwargs: Any) -> BaseEnv:
        """Start the environment. The arguments are those of `UnityEnvironment`."""
