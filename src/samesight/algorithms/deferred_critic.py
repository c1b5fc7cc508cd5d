"""Train the actor first, and the critic and reward signals while the game plays on.

Acting needs only the actor. The others get the same batches and the same normalizer as in a joint step, and finish
before the next update, so the weights come out the same.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from samesight.algorithms.base import Algorithm
from samesight.algorithms.gradient_step import GradientStep, Objective
from samesight.algorithms.losses import Loss
from samesight.networks.preprocessing import ObservationPreprocessor
from samesight.rollout.batch import Batch


class DeferredCritic:
    def __init__(
        self,
        algorithm: Algorithm,
        joint: Objective[Any],
        actor_loss: Callable[[Any], Loss],
        critic_loss: Callable[[Any, ObservationPreprocessor], Loss],
        signals: Sequence[Objective[Any]],
    ) -> None:
        """The two losses add up to that of `joint`."""
        self._algorithm, self._intake = algorithm, copy.deepcopy(algorithm.actor.intake)
        self._optimizers = actor, critic = joint.optimizer.split("actor.")
        # A signal that draws random numbers shares them with the rest of the update, so it cannot wait.
        now = [replace(joint, optimizer=actor, loss=actor_loss), *(each for each in signals if each.samples_in_loss)]
        later = [replace(joint, optimizer=critic, loss=lambda inputs: critic_loss(inputs, self._intake))]
        later += [each for each in signals if not each.samples_in_loss]
        self._now, self._later = (GradientStep(each, algorithm.pool, algorithm.metrics) for each in (now, later))

    def train_actor(self, batches: Iterable[Batch]) -> Callable[[], None]:
        """Return the rest of the update."""
        self._intake.load_state_dict(self._algorithm.actor.intake.state_dict())
        for each in self._optimizers:
            each.follow(self._algorithm.optimizer)
        kept = []
        for batch in batches:
            kept.append(copy.copy(batch))  # Before it has read its observations, which would fill the memory.
            self._now(batch)
        self._algorithm.optimizer.follow(self._optimizers[0])
        return partial(self._train_critic, kept[::-1])

    def _train_critic(self, stack: list[Batch]) -> None:
        while stack and not self._algorithm.context.halt.is_set():
            self._later(stack.pop())
        joint = self._algorithm.optimizer  # The trainer reports the steps that this one left out.
        joint.skipped = max(each.skipped for each in self._optimizers)
        joint.skipped_in_a_row = max(each.skipped_in_a_row for each in self._optimizers)
