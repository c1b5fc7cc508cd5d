from collections import deque
from collections.abc import Iterator
from typing import Any

from mlagents_envs.envs.unity_pettingzoo_base_env import Turn, UnityPettingzooBaseEnv


class UnityAECEnv(UnityPettingzooBaseEnv):
    """The turn-taking interface of PettingZoo 1.15. An agent that ends and restarts has a turn for each."""

    def reset(self) -> None:
        super().reset()
        self._queue: deque[Turn] = deque()
        self._advance()

    @property
    def agent_selection(self) -> str:
        return self._queue[0].agent

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        return (self.agent_selection for _ in range(max_iter))

    def observe(self, agent_id: str) -> tuple[Any, float, bool, dict[str, Any]]:
        return self._shown[agent_id][1:]

    def last(self, observe: bool = True) -> tuple[Any, float, bool, dict[str, Any]]:
        _, observation, reward, done, info = self._queue[0]
        return observation if observe else None, reward, done, info

    def step(self, action: Any) -> None:
        turn = self._queue[0]
        if action is not None and not turn.done:
            self._act(turn.agent, action)
        self._queue.popleft()
        if not self._queue:
            self._env.step()
        self._advance()

    def _advance(self) -> None:
        if not self._queue:
            while not (turns := list(self._turns())):
                self._env.step()
            self._queue, self._shown = deque(turns), dict[str, Turn]()
            self.rewards, self.dones, self.infos = {}, {}, {}
            for turn in reversed(turns):
                self._show(turn)
            self.agents = list(dict.fromkeys(turn.agent for turn in turns))
        self._show(self._queue[0])

    def _show(self, turn: Turn) -> None:
        self._shown[turn.agent] = turn
        self.rewards[turn.agent], self.dones[turn.agent], self.infos[turn.agent] = turn[2:]
