"""Old scripts compare spaces with those of `gym`, so it is used where it is installed."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from mlagents_envs.base_env import ActionSpec

gym: Any = import_module("gym" if find_spec("gym") else "gymnasium")
spaces = gym.spaces


def action_space(actions: ActionSpec) -> Any:
    continuous, branches = spaces.Box(-1, 1, (actions.continuous_size,)), list(actions.discrete_branches)
    if not branches:
        return continuous
    if actions.continuous_size:
        return spaces.Tuple((continuous, spaces.MultiDiscrete(branches)))
    return spaces.Discrete(branches[0]) if len(branches) == 1 else spaces.MultiDiscrete(branches)
