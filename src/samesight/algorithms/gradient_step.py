"""The one way in which weights change: gather a batch's tensors, differentiate a loss, and let Adam step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from samesight.algorithms.adam import Adam
from samesight.algorithms.fused.gradient import FusedGradient, StepMetrics
from samesight.algorithms.losses import Loss
from samesight.algorithms.metrics import Metrics
from samesight.algorithms.micro_batches import MicroBatchPool
from samesight.rollout.batch import Batch

Inputs = TypeVar("Inputs")


@dataclass(frozen=True)
class Objective(Generic[Inputs]):
    """A loss, and the optimizer that minimizes it."""

    optimizer: Adam
    gather: Callable[[Batch], Inputs]
    """Returns a NamedTuple of tensors, which may hold lists, tuples and None."""
    loss: Callable[[Inputs], Loss]
    """A mean over the batch. It reads only its inputs and the networks: no buffer, no NumPy, no value that changes."""
    after_step: Callable[[dict[str, Tensor]], None] | None = None
    """Gets the whole batch's metrics."""
    samples_in_loss: bool = False
    """The loss itself draws random numbers, so it cannot be traced."""


class GradientStep:
    """Takes a step for each objective on one batch. They share its observations, which are read only once."""

    def __init__(self, objectives: Sequence[Objective[Any]], pool: MicroBatchPool, metrics: Metrics) -> None:
        self._objectives, self._pool, self._metrics = objectives, pool, metrics
        self.fused = [None if each.samples_in_loss else FusedGradient(each.loss, each.optimizer) for each in objectives]

    def __call__(self, batch: Batch) -> None:
        differentiate = self._at_once if len(batch) <= self._pool.size else self._in_micro_batches
        for objective, (tags, values) in zip(self._objectives, differentiate(batch), strict=True):
            objective.optimizer.step()
            self._metrics.record_all(tags, values)
            if objective.after_step is not None:
                objective.after_step(dict(zip(tags, values.unbind(), strict=True)))

    def _at_once(self, batch: Batch) -> list[StepMetrics]:
        """Leave the gradients in the optimizers, and return each objective's metrics."""
        results = []
        for objective, fused in zip(self._objectives, self.fused, strict=True):
            inputs = objective.gather(batch)
            if (metrics := fused(inputs) if fused else None) is None:
                gradient, metrics = _differentiate(objective, inputs, 1)
                objective.optimizer.accumulate(gradient)
            results.append(metrics)
        return results

    def _in_micro_batches(self, batch: Batch) -> list[StepMetrics]:
        def on_micro_batch(part: Batch) -> list[tuple[Sequence[Tensor], StepMetrics]]:
            results, share = [], len(part) / len(batch)
            for objective, fused in zip(self._objectives, self.fused, strict=True):
                inputs = objective.gather(part)
                result = fused.of_micro_batch(inputs, share) if fused else None
                results.append(result or _differentiate(objective, inputs, share))
            return results

        totals: dict[int, StepMetrics] = {}
        for results in self._pool.map(on_micro_batch, batch):
            for index, objective in enumerate(self._objectives):
                gradient, (tags, values) = results.pop(0)
                objective.optimizer.accumulate(gradient)
                del gradient  # Freed before the next micro-batch's is made.
                totals[index] = tags, values + totals[index][1] if index in totals else values
        return list(totals.values())


def _differentiate(objective: Objective[Inputs], inputs: Inputs, share: float) -> tuple[Sequence[Tensor], StepMetrics]:
    """Return the eager gradient and metrics of a `share` of the batch."""
    total, metrics = objective.loss(inputs)
    gradient = objective.optimizer.gradient_of(total if share == 1 else total * share)
    with torch.no_grad():
        return gradient, (tuple(metrics), torch.stack(list(metrics.values())) * share)
