#!/usr/bin/env python3
"""tools/player.py with a cooperative game, `--game meet`: groups of three that earn only group rewards.

It takes the same arguments. `--report` and `--play` give the group's return.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # a trainer starts this file as a program

from tools import player

GROUP_SIZE = 3


class Meet:
    """Three agents, scattered on a 9x9 map, must gather on two cells next to each other.

    The group earns 0.1 for each row or column by which it closes up and 1 for meeting, and pays 0.02 a step.
    Best return about 1.7, random about -0.5.
    """

    behavior, continuous, branches, max_step = "Meet", 0, (5,), 20
    SIDE = 9
    MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])

    def __init__(self, args: argparse.Namespace, rng: np.random.Generator) -> None:
        if args.agents % GROUP_SIZE:
            sys.exit(f"--agents must be a multiple of {GROUP_SIZE}, the size of a group.")
        self.rng, self.shape = rng, (6,)
        self.cells = np.zeros((args.agents, 2), int)
        self.groups = self.cells.reshape(-1, GROUP_SIZE, 2)  # a view

    def reset(self, who: np.ndarray) -> None:
        self.cells[who] = self.rng.integers(0, self.SIDE, (len(who), 2))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = self.spread()
        np.clip(self.cells + self.MOVES[actions[:, 0].astype(int)], 0, self.SIDE - 1, out=self.cells)
        after = self.spread()
        met = after <= 1
        return np.repeat(0.1 * (before - after) + met - 0.02, GROUP_SIZE), np.repeat(met, GROUP_SIZE)

    def spread(self) -> np.ndarray:
        """The height plus the width of the box around each group."""
        return np.ptp(self.groups, axis=1).sum(1)

    def observe(self, who: np.ndarray) -> np.ndarray:
        """The agent's own place, then the way to each of its two mates."""
        middle = self.SIDE // 2
        ways = [np.roll(self.groups, shift, axis=1) - self.groups for shift in (1, 2)]
        return np.concatenate([self.groups - middle, *ways], 2).reshape(-1, *self.shape)[who] / middle


class TeamScene(player.Scene):
    """Sends the game's rewards as group rewards."""

    def info(self, agent: int, reward: float = 0, done: bool = False, timed_out: bool = False) -> bytes:
        group_id = 1 + (self.first_id + agent) // GROUP_SIZE
        return super().info(agent, 0, done, timed_out) + player.integer(14, group_id) + player.single(15, reward)


if __name__ == "__main__":
    player.GAMES["meet"] = Meet
    player.Scene = TeamScene
    player.main()
