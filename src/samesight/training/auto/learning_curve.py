"""Follow the return under `trainer_type: auto`: when it has stopped rising, and which weights earned the most."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from samesight.networks.actor import Actor

# A period has at least this many episodes, this many steps, and this share of all steps so far.
PERIOD_EPISODES, PERIOD_STEPS, PERIOD_SHARE = 20, 2000, 0.02
SMALLEST_RISE = 0.02  # As a share of all that was gained so far.
MIN_PATIENCE = 30_000


class Mean(NamedTuple):
    value: float
    error: float

    def exceeds(self, other: "Mean", errors: float) -> bool:
        return self.value - other.value > errors * math.hypot(self.error, other.error)


class Snapshot(NamedTuple):
    step: int
    earned: Mean
    weights: dict[str, Tensor]


class LearningCurve:
    def __init__(self, step: int, untrained: Tensor) -> None:
        """`untrained` holds whether the first period is known, then its mean and error. A checkpoint keeps it."""
        self._untrained, self._period_start, self.rose_at = untrained, step, step
        self._returns: list[float] = []
        self._level: Mean | None = None
        """The return at the last clear rise."""
        self._latest: Snapshot | None = None
        self._best: Snapshot | None = None
        self.has_plateaued = False

    def add(self, returns: NDArray[np.float64], step: int, actor: Actor) -> None:
        self._returns += returns.tolist()
        if len(self._returns) < PERIOD_EPISODES or step - self._period_start < max(PERIOD_STEPS, PERIOD_SHARE * step):
            return
        period = Mean(float(np.mean(self._returns)), float(np.std(self._returns)) / math.sqrt(len(self._returns)))
        self._returns, self._period_start = [], step
        # A new lesson may be harder, and start lower.
        if not self._untrained[0] or (self._level is None and period.value < self._untrained[1]):
            self._untrained.copy_(self._untrained.new_tensor([1, *period]))
        self._rank(period)
        self._latest = Snapshot(step, period, {name: each.clone() for name, each in actor.state_dict().items()})

        untrained, level = Mean(*self._untrained[1:].tolist()), self._level
        if level is None or (
            period.exceeds(level, 2) and period.value - level.value > SMALLEST_RISE * (level.value - untrained.value)
        ):
            self._level, self.rose_at = period, step
        elif level.exceeds(untrained, 4):  # A flat start is no plateau: a rare reward may still be found.
            self.has_plateaued = step - self.rose_at > max(self.rose_at, MIN_PATIENCE)

    def better_than_latest(self) -> Snapshot | None:
        """Return earlier weights, if the return has clearly fallen since."""
        best, latest = self._best, self._latest
        return best if best and latest and best.earned.exceeds(latest.earned, 2) else None

    def _rank(self, period: Mean) -> None:
        """Weights are judged by the periods before and after them, since they change during each."""
        if self._latest is not None:
            before = self._latest.earned
            around = Mean((before.value + period.value) / 2, math.hypot(before.error, period.error) / 2)
            if self._best is None or around.value >= self._best.earned.value:
                self._best = self._latest._replace(earned=around)
