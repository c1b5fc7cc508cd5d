"""Run a traced loss and its gradient under onnxruntime, directly on torch's memory."""

import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from samesight.algorithms.adam import Adam
from samesight.algorithms.fused.graph import ELEMENT_TYPES, UnsupportedError
from samesight.algorithms.fused.tracer import Tracer
from samesight.algorithms.losses import Loss
from samesight.networks.inference import open_session

logger = logging.getLogger(__name__)

MAX_SHAPES = 4  # Each needs a graph. Most losses have one, or two with action masks or uneven micro-batches.
TOLERANCE = 1e-3
_TRACING = threading.Lock()  # Torch's dispatch modes also set flags for the whole process.

StepMetrics = tuple[tuple[str, ...], Tensor]  # The tags, and a value for each.


class FusedGradient:
    def __init__(self, loss: Callable[[Any], Loss], optimizer: Adam) -> None:
        self._loss, self._optimizer = loss, optimizer
        self._graphs: dict[Hashable, dict[int | None, _CompiledGraph]] = {}
        """By the inputs' shapes, then by the thread that runs micro-batches through it."""
        self.enabled = optimizer.weights.device.type == "cpu"

    def __call__(self, inputs: Any) -> StepMetrics | None:
        """Write the optimizer's gradient and return the metrics, or return None if the loss must run eagerly."""
        if (graph := self._run(inputs, None)) is None:
            return None
        return graph.tags, graph.metrics.clone()

    def of_micro_batch(self, inputs: Any, share: float) -> tuple[Sequence[Tensor], StepMetrics] | None:
        """Return the gradient and metrics of a `share` of a batch. Threads can call this at once."""
        if (graph := self._run(inputs, threading.get_ident())) is None:
            return None
        return torch._foreach_mul(graph.gradients, share), (graph.tags, graph.metrics * share)

    def _run(self, inputs: Any, thread: int | None) -> "_CompiledGraph | None":
        if not self.enabled:
            return None
        tensors: list[Tensor] = []
        by_thread = self._graphs.setdefault(_flatten(inputs, tensors), {})
        if (graph := by_thread.get(thread)) is None:
            try:
                if len(self._graphs) > MAX_SHAPES:
                    raise UnsupportedError("inputs whose shapes keep changing")
                with _TRACING:
                    graph = by_thread[thread] = _CompiledGraph(self._loss, self._optimizer, inputs, thread is None)
            except Exception as error:  # The eager step is always right, and raises again if the loss is at fault.
                logger.debug("%s runs eagerly, because of %s", self._loss, error)
                self.enabled, self._graphs = False, {}
                if thread is None:
                    self._optimizer.gradient.zero_()
                return None
        graph.run(tensors)
        return graph


class _CompiledGraph:
    def __init__(self, loss: Callable[[Any], Loss], optimizer: Adam, example: Any, in_place: bool) -> None:
        """With `in_place`, it writes the optimizer's own gradient."""
        inputs = _cloned(example)
        self._inputs: list[Tensor] = []
        _flatten(inputs, self._inputs)
        with Tracer() as tracer:
            total, metrics = loss(inputs)
            expected = [*optimizer.gradient_of(total), torch.stack([each.detach() for each in metrics.values()])]
        self.tags, self.metrics, graph = tuple(metrics), torch.empty(len(metrics)), tracer.graph
        self.gradients = optimizer.gradients if in_place else [torch.empty_like(each) for each in optimizer.gradients]
        results = [*self.gradients, self.metrics]
        outputs = {graph("Identity", tracer.value(a)): b for a, b in zip(expected, results, strict=True)}
        self._session = open_session(graph.build(outputs), torch.get_num_threads(), optimized=True)
        self._bound = graph.inputs  # The session holds only their addresses.
        self._binding = self._session.io_binding()
        for bind, tensors in ((self._binding.bind_input, graph.inputs), (self._binding.bind_output, outputs)):
            for name, tensor in tensors.items():
                if not tensor.is_contiguous():
                    raise UnsupportedError("weights that are not contiguous")
                bind(name, "cpu", 0, ELEMENT_TYPES[tensor.dtype], list(tensor.shape), tensor.data_ptr())
        self._session.run_with_iobinding(self._binding)
        for got, wanted in ((results[:-1], expected[:-1]), (results[-1:], expected[-1:])):
            ours, torchs = (torch.cat([each.flatten() for each in parts]) for parts in (got, wanted))
            if not (ours - torchs).norm() <= TOLERANCE * torchs.norm():
                raise UnsupportedError("a result that differs from torch's")

    def run(self, tensors: list[Tensor]) -> None:
        torch._foreach_copy_(self._inputs, tensors)
        self._session.run_with_iobinding(self._binding)


def _flatten(inputs: Any, tensors: list[Tensor]) -> Hashable:
    """Append every tensor, and return the nested shapes."""
    if isinstance(inputs, Tensor):
        tensors.append(inputs)
        return inputs.shape
    return None if inputs is None else tuple([_flatten(each, tensors) for each in inputs])


def _cloned(inputs: Any) -> Any:
    if inputs is None or isinstance(inputs, Tensor):
        return inputs if inputs is None else inputs.clone()
    parts = [_cloned(each) for each in inputs]
    return parts if isinstance(inputs, list) else type(inputs)(*parts)
