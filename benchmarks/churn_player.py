#!/usr/bin/env python3
"""tools/player.py with episodes of two steps and a new agent id for each, as in a game that keeps spawning agents."""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # a trainer starts this file as a program

from tools import player

EPISODE_STEPS = 2


class ChurnScene(player.Scene):
    unused_ids = itertools.count()

    def __init__(self, args: argparse.Namespace, seed: int, first_id: int = 0) -> None:
        super().__init__(args, seed, first_id)
        self.game.max_step = EPISODE_STEPS
        self.ids = [0] * args.agents

    def restart(self, who: np.ndarray) -> None:
        super().restart(who)
        for agent in who.tolist():
            self.ids[agent] = next(self.unused_ids)

    def info(self, agent: int, reward: float = 0, done: bool = False, timed_out: bool = False) -> bytes:
        self.first_id = self.ids[agent] - agent  # Scene sends first_id + agent
        return super().info(agent, reward, done, timed_out)


if __name__ == "__main__":
    player.Scene = ChurnScene
    player.main()
