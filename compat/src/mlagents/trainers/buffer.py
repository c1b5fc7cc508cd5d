"""What `demo_loader.demo_to_buffer` returns."""

from enum import Enum
from typing import Any

from numpy.typing import NDArray


class BufferKey(Enum):
    CONTINUOUS_ACTION = "continuous_action"
    DISCRETE_ACTION = "discrete_action"
    DONE = "done"
    ENVIRONMENT_REWARDS = "environment_rewards"


class ObservationKeyPrefix(Enum):
    OBSERVATION = "obs"


class AgentBuffer(dict[BufferKey | tuple[ObservationKeyPrefix, int], NDArray[Any]]):
    """Arrays with a row per transition. Sensor i is under `(ObservationKeyPrefix.OBSERVATION, i)`."""

    @property
    def num_experiences(self) -> int:
        return len(self.get(BufferKey.DONE, ()))
