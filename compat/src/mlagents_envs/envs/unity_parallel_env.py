from collections.abc import Mapping
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import UnityPettingzooBaseEnv

ByAgent = dict[str, Any]


class UnityParallelEnv(UnityPettingzooBaseEnv):
    """The parallel interface of PettingZoo 1.15.

    An agent that ends and restarts within one step is `done`, with its last reward. Its observation is the new
    episode's first, and the old one's last is `terminal_observation` in its info.
    """

    def reset(self) -> ByAgent:
        super().reset()
        return self._gather()

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent]:
        for agent in self.agents:
            if actions.get(agent) is not None:
                self._act(agent, actions[agent])
        self._env.step()
        return self._gather(), self.rewards, self.dones, self.infos

    def _gather(self) -> ByAgent:
        observations: ByAgent = {}
        self.agents, self.rewards, self.dones, self.infos = [], {}, {}, {}
        for agent, observation, reward, done, info in self._turns():
            if agent not in observations:
                self.rewards[agent], self.dones[agent], self.infos[agent] = reward, done, info
            else:
                self.infos[agent].setdefault("terminal_observation", observations[agent])
            observations[agent] = observation
            if not done:
                self.agents.append(agent)
        return observations
