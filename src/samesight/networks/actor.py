"""The policy network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from samesight.config.schema import NetworkSettings
from samesight.errors import InputError
from samesight.model.graph import GraphBuilder
from samesight.networks.body import Body, Encoded
from samesight.networks.distributions import ActionTransform, Distribution, Gaussian
from samesight.networks.layers import Linear, he
from samesight.networks.memory import SequenceState
from samesight.networks.preprocessing import ObservationPreprocessor
from samesight.specs import BehaviorSpec

MASKED_LOGIT = -1e8
LOG_STD_RANGE = (-20.0, 2.0)


class Actor(nn.Module):
    """A `squashed` actor passes its samples through tanh. Their deviation then has to depend on the observation."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, squashed: bool = False) -> None:
        super().__init__()
        size, self.branch_sizes = spec.action_spec.continuous_size, list(spec.action_spec.discrete_branches)
        if not size and not self.branch_sizes:
            raise InputError("The behavior has no actions. Give it some under Actions in its Behavior Parameters.")
        self.spec, self.squashed, self.transform = spec, squashed, ActionTransform(squashed)
        self.memory_size = settings.memory.memory_size if settings.memory else 0
        self.intake = ObservationPreprocessor(spec.observation_specs, settings.normalize)
        """The preprocessor, under the name that checkpoints have for it."""
        self.body = Body(spec.observation_specs, settings)
        self.mean = Linear(self.body.size, size, he(0.2)) if size else None
        self.log_std = nn.Parameter(torch.zeros(1, size)) if size and not squashed else None
        self.log_std_layer = Linear(self.body.size, size, he(0.2)) if size and squashed else None
        self.logits = Linear(self.body.size, sum(self.branch_sizes), he(0.1)) if self.branch_sizes else None

    @property
    def is_dense(self) -> bool:
        """Whether it has only vector sensors, and no memory."""
        return not self.memory_size and all(len(each.shape) == 1 for each in self.spec.observation_specs)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(
        self, inputs: Sequence[Tensor], action_mask: Tensor | None, sequence_state: SequenceState | None
    ) -> Distribution:
        """Take observations that have been through `intake`."""
        return self.distribution(self.body.forward(inputs, sequence_state), action_mask)

    def step(
        self, observations: Sequence[Tensor], action_mask: Tensor | None, memory: Tensor | None
    ) -> tuple[Distribution, Tensor | None]:
        """Decide once for each agent, from its true observations."""
        return self.step_from(self.body.encoder.forward(self.intake.forward(observations)), action_mask, memory)

    def step_from(
        self, encoded: Encoded, action_mask: Tensor | None, memory: Tensor | None
    ) -> tuple[Distribution, Tensor | None]:
        features = self.body.combine(encoded)
        if self.body.memory is not None and memory is not None:
            features, memory = self.body.memory.step(features, memory)
        return self.distribution(features, action_mask), memory

    def features_to_onnx(self, graph: GraphBuilder) -> tuple[str, str | None]:
        """Build `step` as far as the heads, with Unity's names for the inputs. Also return the new memory."""
        sensors = self.spec.observation_specs
        inputs = [graph.input(f"obs_{index}", sensor.shape) for index, sensor in enumerate(sensors)]
        features = self.body.features_to_onnx(graph, self.intake.to_onnx(graph, inputs))
        if self.body.memory is None:
            return features, None
        return self.body.memory.to_onnx(graph, features, graph.input("recurrent_in", (1, self.memory_size)))

    def distribution(self, features: Tensor, action_mask: Tensor | None) -> Distribution:
        gaussian, branches = None, []
        if self.mean is not None and self.log_std is not None:
            gaussian = Gaussian(self.mean.forward(features), self.log_std)
        elif self.mean is not None and self.log_std_layer is not None:
            gaussian = Gaussian(self.mean.forward(features), self.log_std_layer.forward(features).clamp(*LOG_STD_RANGE))
        if self.logits is not None:
            logits = self.logits.forward(features)
            if action_mask is not None:
                logits = logits.masked_fill(action_mask, MASKED_LOGIT)
            parts = logits.split(self.branch_sizes, 1) if len(self.branch_sizes) > 1 else [logits]
            branches = [part.log_softmax(1) for part in parts]
        return Distribution(gaussian, branches)
