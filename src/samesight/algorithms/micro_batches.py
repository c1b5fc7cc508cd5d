"""Pass a large batch through a network in parts, on the CPU two at a time."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch import Tensor

from samesight.networks import attention
from samesight.networks.actor import Actor
from samesight.rollout.batch import Batch

Result = TypeVar("Result")

# Working on this many values at a time keeps a CPU in its cache and off fresh pages, and bounds memory.
CPU_VALUES, GPU_VALUES = 4 << 20, 1 << 27
GOAL_MATRIX_DISCOUNT = 12  # Every micro-batch passes over all of the hypernetwork, so they must not get too small.
MIN_VALUES_PER_ROW = 1024  # A row's hidden layers take memory too.
DENSE_ROWS = 512  # The fused step of a dense network is as fast on these as on more, and keeps their memory for good.


def use_threads(count: int) -> None:
    """Set torch's thread count for the calling thread."""
    if torch.get_num_threads() != count:  # Setting it empties torch's cache of compiled convolutions.
        torch.set_num_threads(count)


def values_per_row(actor: Actor) -> int:
    """Return about how many values one observation becomes inside a network."""
    values = actor.body.encoder.image_values + sum(
        sensor.shape[0] * (attention.WIDTH * 4 if sensor.is_buffer else 1)
        for sensor in actor.spec.observation_specs
        if not sensor.is_image
    )
    if actor.body.goal_layer is not None:
        values += len(actor.body.goal_layer.generator.bias) // GOAL_MATRIX_DISCOUNT
    return max(values, MIN_VALUES_PER_ROW)


def micro_batch_size(row_values: int, on_cpu: bool) -> int:
    return max((CPU_VALUES if on_cpu else GPU_VALUES) // row_values, 1)


class MicroBatchPool:
    """Works on `workers` micro-batches at once, with an equal share of the caller's threads on each.

    Threads that share an operation wait for each other at its end, and for Python before the next one.
    """

    def __init__(self, workers: int, device: torch.device, row_values: int, max_rows: int = sys.maxsize) -> None:
        self._workers, self._executor = workers, ThreadPoolExecutor(workers, "micro-batch")
        self._on_cpu, self._max_rows = device.type == "cpu", max_rows
        self.fit(row_values)

    def fit(self, row_values: int) -> None:
        """Set the rows of a micro-batch. Gradients are summed over micro-batches, so this changes no result."""
        self.size = min(micro_batch_size(row_values, self._on_cpu), self._max_rows)

    def map(self, compute: Callable[[Batch], Result], batch: Batch) -> Iterator[Result]:
        """Yield each micro-batch's result, in order."""
        threads, spare = divmod(torch.get_num_threads(), self._workers)
        if self._workers == 1 or spare or len(batch) <= self.size:
            return map(compute, batch.micro_batches(self.size))
        grad_enabled = torch.is_grad_enabled()

        def in_worker(micro_batch: Batch) -> Result:
            # Torch keeps all three settings for each thread.
            use_threads(threads)
            torch.set_flush_denormal(True)
            with torch.set_grad_enabled(grad_enabled):
                return compute(micro_batch)

        return self._executor.map(in_worker, batch.micro_batches(self.size, multiple=self._workers))

    def concatenate(self, compute: Callable[[Batch], list[Tensor]], batch: Batch) -> list[Tensor]:
        """Run `compute` on each micro-batch, and join each of its results along the rows."""
        joined: list[Tensor] = []
        start = 0
        for count, parts in self.map(lambda micro_batch: (len(micro_batch), compute(micro_batch)), batch):
            # A list of small results would keep the allocator from reusing the micro-batches' large blocks.
            joined = joined or [part.new_empty((len(batch), *part.shape[1:])) for part in parts]
            for whole, part in zip(joined, parts, strict=True):
                whole[start : start + count] = part
            start += count
        return joined

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


def recomputed_in_parts(
    compute: Callable[[Tensor], Tensor], rows: Tensor, size: int, parameters: Sequence[Tensor]
) -> Tensor:
    """Return `compute(rows)` with its gradient for `parameters`, holding the activations of `size` rows at a time."""
    return _Recomputed.apply(compute, rows.split(size), *parameters)


class _Recomputed(torch.autograd.Function):
    """torch's own `checkpoint` keeps every part's graph. Its small blocks keep the large ones from being reused."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[[Tensor], Tensor], parts: Sequence[Tensor], *parameters: Tensor) -> Tensor:
        ctx.compute, ctx.parts, ctx.parameters = compute, parts, parameters
        sizes, first = [len(part) for part in parts], compute(parts[0])
        joined = first.new_empty((sum(sizes), *first.shape[1:]))
        for index, target in enumerate(joined.split(sizes)):
            target.copy_(compute(parts[index]) if index else first)
        return joined

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        totals = [torch.zeros_like(each) for each in ctx.parameters]
        for part, gradient in zip(ctx.parts, gradients[0].split(len(ctx.parts[0])), strict=True):
            with torch.enable_grad():
                result = ctx.compute(part)
            torch._foreach_add_(totals, torch.autograd.grad(result, ctx.parameters, gradient, materialize_grads=True))
        return None, None, *totals
