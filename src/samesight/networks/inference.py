"""Run an actor for one decision, from arrays to arrays: under torch, or as a graph under onnxruntime."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import ArrayLike

from samesight.model.graph import GraphBuilder
from samesight.networks.actor import LOG_STD_RANGE, MASKED_LOGIT, Actor
from samesight.networks.body import Body, SensorEncoder
from samesight.networks.layers import array
from samesight.networks.preprocessing import to_tensor
from samesight.specs import BehaviorSpec, Bools, Floats, Observations, as_floats

MAX_COMPILED_WEIGHTS = 2_000_000
# Onnxruntime copies an image into a layout of its own, and keeps the memory of every layer between runs.
MAX_COMPILED_IMAGE_VALUES = 1 << 15


class Outputs(NamedTuple):
    gaussian: tuple[Floats, Floats] | None
    """The mean and the log of the deviation."""
    branches: list[Floats]
    """The log-probability of every choice."""
    memory: Floats | None
    critic_features: Floats | None = None


class EagerActor:
    """Always has the actor's current weights. It also gives the features of a `rollout_critic`, in the same pass."""

    def __init__(self, actor: Actor, rollout_critic: Body | None = None) -> None:
        self._actor, self._device, self._rollout_critic = actor, actor.device, rollout_critic
        self._encoders = [body.encoder for body in (actor.body, rollout_critic) if body is not None]

    def run(self, observations: Sequence[Observations], action_mask: Bools | None, memory: Floats | None) -> Outputs:
        with torch.inference_mode():
            inputs = self._actor.intake.forward([to_tensor(values, self._device) for values in observations])
            encoded = SensorEncoder.encode_jointly(self._encoders, inputs)
            features = (
                None if self._rollout_critic is None else self._rollout_critic.combine(encoded[1]).numpy(force=True)
            )
            (gaussian, branches), new_memory = self._actor.step_from(
                encoded[0],
                None if action_mask is None else torch.tensor(action_mask, device=self._device),
                None if memory is None else torch.from_numpy(memory).to(self._device),
            )
        return Outputs(
            None if gaussian is None else (gaussian.mean.numpy(force=True), gaussian.log_std.numpy(force=True)),
            [branch.numpy(force=True) for branch in branches],
            None if new_memory is None else new_memory.numpy(force=True),
            features,
        )


def acts_on_the_cpu(spec: BehaviorSpec, on_policy: bool) -> bool:
    """Return whether a policy that learns on a GPU should act from a copy on the CPU.

    Off-policy weights change too often to copy, and images are faster on the GPU.
    """
    return on_policy and not spec_has_images(spec)


class CompiledActor:
    """The actor in the nodes that an export has. For a small network, torch spends most of its time between operators.

    It has a copy of the current weights. A `live` one reads torch's own memory instead, which is a little slower.
    """

    @staticmethod
    def supports(actor: Actor, live: bool = False) -> bool:
        if actor.device.type != "cpu" or (live and not actor.is_dense):  # ONNX rearranges other layers' weights.
            return False
        weights = sum(each.numel() for each in actor.parameters())
        return actor.body.encoder.image_values <= MAX_COMPILED_IMAGE_VALUES and weights <= MAX_COMPILED_WEIGHTS

    def __init__(self, actor: Actor, threads: int = 1, live: bool = False) -> None:
        graph = _LiveGraphBuilder(actor.state_dict().values() if live else ())
        features, memory = actor.features_to_onnx(graph)
        self._choices, self._size = sum(actor.branch_sizes), actor.spec.action_spec.continuous_size
        self._log_std = None if actor.log_std is None else array(actor.log_std if live else actor.log_std.clone())
        if actor.logits is not None:
            logits = graph.node("Add", actor.logits.to_onnx(graph, features), graph.input("penalty", [self._choices]))
            for start, end in pairwise(accumulate(actor.branch_sizes, initial=0)):
                branch = graph.node("Slice", logits, axes=[1], starts=[start], ends=[end])
                graph.output(f"branch_{start}", graph.node("LogSoftmax", branch, axis=1), [end - start])
        if actor.mean is not None:
            graph.output("mean", actor.mean.to_onnx(graph, features), [self._size])
        if actor.log_std_layer is not None:
            low, high = LOG_STD_RANGE
            log_std = graph.node("Clip", actor.log_std_layer.to_onnx(graph, features), min=low, max=high)
            graph.output("log_std", log_std, [self._size])
        if memory is not None:
            graph.output("recurrent_out", memory, (1, actor.memory_size))
        self._session = _BoundSession(open_session(graph.build(), threads, optimized=True), graph.live)

    def run(self, observations: Sequence[Observations], action_mask: Bools | None, memory: Floats | None) -> Outputs:
        feed: dict[str, ArrayLike] = {f"obs_{index}": as_floats(values) for index, values in enumerate(observations)}
        if self._choices:
            feed["penalty"] = 0 if action_mask is None else action_mask * np.float32(MASKED_LOGIT)
        if memory is not None:
            feed["recurrent_in"] = memory[:, None]
        results = self._session.run(len(observations[0]), feed)
        new_memory = None if memory is None else results.pop()[:, 0]
        gaussian = None
        if self._size:
            log_std = results.pop() if self._log_std is None else self._log_std
            gaussian = results.pop(), log_std
        return Outputs(gaussian, results, new_memory)


class _BoundSession:
    """Runs a session on arrays that stay in place. Wrapping new ones for each run takes as long as a small network."""

    def __init__(self, session: onnxruntime.InferenceSession, weights: dict[str, Floats]) -> None:
        self._session, self._weights = session, weights
        self._allocate(0)

    def run(self, rows: int, feed: dict[str, ArrayLike]) -> list[Floats]:
        if rows > self._capacity:
            self._allocate(rows)
        if (binding := self._bindings.get(rows)) is None:
            binding = self._bindings[rows] = self._bind(rows)
        for name, values in self._inputs.items():
            values[:rows] = feed[name]
        self._session.run_with_iobinding(binding)
        return [values[:rows].copy() for values in self._outputs.values()]

    def _allocate(self, rows: int) -> None:
        self._capacity = rows
        self._bindings: dict[int, onnxruntime.IOBinding] = {}
        self._inputs, self._outputs = (
            {
                each.name: np.empty((rows, *each.shape[1:]), np.float32)
                for each in ends
                if each.name not in self._weights
            }
            for ends in (self._session.get_inputs(), self._session.get_outputs())
        )

    def _bind(self, rows: int) -> onnxruntime.IOBinding:
        binding = self._session.io_binding()
        for name, values in (self._weights | {name: each[:rows] for name, each in self._inputs.items()}).items():
            binding.bind_input(name, "cpu", 0, np.float32, values.shape, values.ctypes.data)
        for name, values in self._outputs.items():
            binding.bind_output(name, "cpu", 0, np.float32, values[:rows].shape, values.ctypes.data)
        return binding


class _LiveGraphBuilder(GraphBuilder):
    """Makes an input of each constant that lies in the memory of one of `tensors`."""

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self._addresses = {each.data_ptr() for each in tensors if each.numel()}
        self.live: dict[str, Floats] = {}

    def constant(self, array: ArrayLike) -> str:
        if not isinstance(array, np.ndarray) or array.ctypes.data not in self._addresses:
            return super().constant(array)
        name = f"weights_{len(self.live)}"
        self.live[name] = array
        self._graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape))
        return name


def open_session(model: onnx.ModelProto, threads: int = 1, optimized: bool = False) -> onnxruntime.InferenceSession:
    """Unless `optimized`, run the nodes as they are written, as a game engine does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The players need the cores between runs.
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def spec_has_images(spec: BehaviorSpec) -> bool:
    return any(sensor.is_image for sensor in spec.observation_specs)
