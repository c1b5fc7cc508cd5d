"""What the two old PettingZoo wrappers share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionStep, TerminalStep
from mlagents_envs.envs._gym import action_space, spaces
from mlagents_envs.exception import UnityActionException


class Turn(NamedTuple):
    """One record of one agent."""

    agent: str
    observation: Any
    reward: float
    done: bool
    info: dict[str, Any]


def _turn(behavior: str, record: DecisionStep | TerminalStep) -> Turn:
    observation: Any = record.obs[0] if len(record.obs) == 1 else record.obs
    info: dict[str, Any] = {"behavior_name": behavior, "group_id": record.group_id, "group_reward": record.group_reward}
    if isinstance(record, TerminalStep):
        info["interrupted"] = bool(record.interrupted)
    elif record.action_mask is not None:
        observation = {"observation": record.obs, "action_mask": record.action_mask}
    agent = f"{behavior}?agent_id={record.agent_id}"
    return Turn(agent, observation, float(record.reward), isinstance(record, TerminalStep), info)


class UnityPettingzooBaseEnv:
    """`agents` are those that reported at Unity's last step. One that has ended comes back under the same name."""

    def __init__(self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None) -> None:
        self._env, self._seed, self.metadata = env, seed, metadata or {}
        self._spaces: dict[str, tuple[Any, Any]] = {}
        self._possible: set[str] = set()
        self.agents: list[str] = []
        self.rewards: dict[str, float] = {}
        self.dones: dict[str, bool] = {}
        self.infos: dict[str, dict[str, Any]] = {}
        self.side_channel = {type(channel).__name__: channel for channel in getattr(env, "side_channels", ())}
        self.reset()

    def reset(self) -> Any:
        self._env.reset()
        self._possible = set()

    @property
    def possible_agents(self) -> list[str]:
        return sorted(self._possible)

    @property
    def num_agents(self) -> int:
        return len(self.agents)

    @property
    def max_num_agents(self) -> int:
        return len(self._possible)

    @property
    def unwrapped(self) -> Any:
        return self

    def observation_space(self, agent: str) -> Any:
        return self._spaces_of(agent)[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces_of(agent)[1]

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self.possible_agents}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    def seed(self, seed: int | None = None) -> None:
        """Seed the action spaces. Unity takes its own seed only as it starts."""
        self._seed = seed
        for _, actions in self._spaces.values():
            actions.seed(seed)

    def render(self, mode: str = "human") -> None:
        """The game draws itself, in its own window."""

    def close(self) -> None:
        if not getattr(self._env, "closed", False):
            self._env.close()

    def _spaces_of(self, agent: str) -> tuple[Any, Any]:
        behavior = agent.rpartition("?agent_id=")[0]
        if behavior not in self._spaces:
            sensors, actions = self._env.behavior_specs[behavior]
            boxes = [spaces.Box(-np.inf, np.inf, sensor.shape) for sensor in sensors]
            self._spaces[behavior] = boxes[0] if len(boxes) == 1 else spaces.Tuple(boxes), action_space(actions)
            self._spaces[behavior][1].seed(self._seed)
        return self._spaces[behavior]

    def _turns(self) -> Iterator[Turn]:
        """The ends of episodes come before the decisions."""
        for part in (1, 0):
            for behavior in self._env.behavior_specs:
                for record in self._env.get_steps(behavior)[part].values():
                    turn = _turn(behavior, record)
                    self._possible.add(turn.agent)
                    yield turn

    def _act(self, agent: str, action: Any) -> None:
        behavior, _, agent_id = agent.rpartition("?agent_id=")
        size, branches = self._env.behavior_specs[behavior].action_spec
        try:
            continuous, discrete = action if size and branches else (action, ()) if size else ((), action)
            row = ActionTuple(np.reshape(continuous, (1, size)), np.reshape(discrete, (1, len(branches))))
        except (TypeError, ValueError):
            raise UnityActionException(f"{agent} needs an action from {self.action_space(agent)}: {action!r}") from None
        self._env.set_action_for_agent(behavior, int(agent_id), row)
