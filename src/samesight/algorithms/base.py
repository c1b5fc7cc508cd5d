"""The contract between an algorithm and the trainer, and the parts that all algorithms have."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from samesight.algorithms.adam import Adam
from samesight.algorithms.behavioral_cloning import BehavioralCloning
from samesight.algorithms.gradient_step import GradientStep, Objective
from samesight.algorithms.losses import FINAL_LEARNING_RATE, scheduled
from samesight.algorithms.metrics import POLICY_LOSS, Metrics
from samesight.algorithms.micro_batches import DENSE_ROWS, MicroBatchPool, values_per_row
from samesight.algorithms.rewards import REWARD_SIGNALS
from samesight.algorithms.rewards.base import LearnedRewardSignal, SignalContext
from samesight.algorithms.sampling import Sampler
from samesight.config.schema import NetworkSettings, TrainerSettings
from samesight.networks.actor import Actor
from samesight.networks.body import Body
from samesight.rollout.batch import Batch
from samesight.rollout.buffer import ExperienceBuffer
from samesight.rollout.demonstrations import Demonstrations
from samesight.rollout.trajectories import Trajectories
from samesight.specs import BehaviorSpec, Ints

WORKERS = 2  # Each holds a micro-batch and a whole gradient in memory.
MAX_WEIGHTS_FOR_WORKERS = 8_000_000


@dataclass(frozen=True)
class AlgorithmContext:
    spec: BehaviorSpec
    settings: TrainerSettings
    device: torch.device
    random: np.random.Generator
    demonstrations: Mapping[str, Demonstrations] = field(default_factory=dict)
    """By `demo_path`."""
    halt: threading.Event = field(default_factory=threading.Event)
    """Once set, an update ends after the current gradient step."""
    max_rows: int = sys.maxsize
    """How much of the buffer to reserve at the start. It grows if it must."""


class Algorithm(nn.Module):
    """A subclass builds its critics, then calls `_finish_setup`. The names of its modules are a checkpoint's keys.

    Build it under `seeded_initialization`.
    """

    on_policy: ClassVar[bool] = True
    """It learns only from the current policy's steps, so the weights change seldom."""
    uses_groups: ClassVar[bool] = False
    samples_in_loss: ClassVar[bool] = False
    """Its gradient step draws random numbers, so micro-batches must run in order."""
    scales_rewards: ClassVar[bool] = False
    """The units of the reward do not matter to it."""
    lockstep: ClassVar[bool] = False
    """With `threaded`, an update takes effect only when the next is due, so that a seed still repeats a run."""
    correlated_noise: ClassVar[bool] = False
    """It explores with `CorrelatedNoise`."""
    exports_average: ClassVar[bool] = False
    """`actor` is an average over time, and other weights play: see `acting_weights`."""
    sparse_rewards = False
    """With `correlated_noise`: whether the first rewards said nothing about where the agent was."""
    steps_before_update: int
    """An update is due when more steps than this are waiting."""
    max_pending_steps: int
    """The game waits for a running update when more steps than this are waiting."""
    may_defer = False
    """Set by the trainer while the game is slow: `update` may leave work that acting does not need in `deferred`."""
    deferred: Callable[[], None] | None = None
    """The trainer runs it beside the game, before the next update or checkpoint."""

    def __init__(self, context: AlgorithmContext, critic_memories: Iterable[str] = ()) -> None:
        super().__init__()
        self.context, self.settings = context, context.settings
        self.device, self.random, self.sampler = context.device, context.random, Sampler(context.device)
        network = self.settings.network_settings
        self.actor = self.make_actor(context.spec, network)
        self.sequence_length = network.memory.sequence_length if network.memory else 1
        self.sequences_per_batch = max(self.settings.hyperparameters.batch_size // self.sequence_length, 1)
        memories = dict.fromkeys(["actor", *critic_memories], self.actor.memory_size) if network.memory else None
        # Final observations and open trajectories need rows too. Rows that stay unused take no memory.
        rows = min(self.buffer_rows(self.settings) * 3 // 2 + 1024, context.max_rows)
        self.buffer = ExperienceBuffer(context.spec, rows, memories)
        shared = SignalContext(
            context.spec, self.actor.transform, self.uses_groups, context.demonstrations, self.random, self.sampler
        )
        self.reward_signals = {
            name: REWARD_SIGNALS[name](settings, shared)
            for name, settings in sorted(self.settings.reward_signals.items())
        }
        self.signals = nn.ModuleDict(self.reward_signals)
        self.learned_signals = {
            name: each for name, each in self.reward_signals.items() if isinstance(each, LearnedRewardSignal)
        }
        self.gammas = np.array([signal.gamma for signal in self.reward_signals.values()], np.float32)
        self.ignores_ends = np.array([signal.ignores_ends for signal in self.reward_signals.values()])
        # ML-Agents logs the on-policy loss without its sign.
        self.metrics = Metrics(absolute=[POLICY_LOSS] if self.on_policy else [])

    @classmethod
    def make_actor(cls, spec: BehaviorSpec, settings: NetworkSettings) -> Actor:
        return Actor(spec, settings)

    @classmethod
    def buffer_rows(cls, settings: TrainerSettings) -> int:
        """Return about how many steps the buffer holds at its fullest."""
        hyperparameters = settings.hyperparameters
        overlapped = 2 if settings.threaded and cls.on_policy else 1
        return min(max(hyperparameters.buffer_size, hyperparameters.batch_size) * overlapped, settings.max_steps)

    @classmethod
    def passes_per_step(cls, settings: TrainerSettings) -> float:
        """Return how often, for each game step, an observation goes through a network of the actor's size and back."""
        return 1

    @property
    def wants_random_actions(self) -> bool:
        """With `correlated_noise`: whether some agents should still ignore the actor."""
        return False

    @property
    def rollout_critic(self) -> Body | None:
        """The critic to run during rollout, if it shares the actor's first convolution."""
        return None

    def update(self, trajectories: Trajectories, step: int) -> None:
        """Learn from newly closed trajectories."""
        raise NotImplementedError

    def acting_weights(self) -> dict[str, Tensor]:
        """Return the state for the copy of `actor` that plays the game."""
        return self.actor.state_dict()

    def load_policy(self, weights: dict[str, Tensor]) -> None:
        """Go back to an earlier state of `actor`."""
        self.actor.load_state_dict(weights)

    def rows_to_keep(self) -> Ints:
        """Return the rows of past updates that are still needed."""
        return np.zeros(0, np.int64)

    def has_freed_rows(self) -> bool:
        """Return whether the last update released any rows."""
        return True

    def replay_arrays(self) -> dict[str, NDArray[Any]] | None:
        """Return the experience to save beside a checkpoint, if any."""
        return None

    def load_replay_arrays(self, arrays: dict[str, NDArray[Any]]) -> None:
        """Take back what `replay_arrays` gave. Only an off-policy algorithm is asked to."""
        raise NotImplementedError

    def tensors(self) -> dict[str, Tensor]:
        """Return live views of all weights, normalizers and optimizer states."""
        moments = {
            f"optimizers.{name}.{key}": value
            for name, optimizer in self.optimizers.items()
            for key, value in optimizer.state.items()
        }
        return {**self.state_dict(), **moments}

    def close(self) -> None:
        self.pool.close()

    def _finish_setup(self) -> None:
        """Move the networks to their device, and make their optimizers."""
        self.sampler.continue_initialization()
        self.to(self.device)
        is_dense = self.actor.is_dense and not self.uses_groups  # A group's critic uses attention.
        max_rows = DENSE_ROWS if is_dense and self.device.type == "cpu" else sys.maxsize
        self.pool = MicroBatchPool(self._workers(), self.device, values_per_row(self.actor), max_rows)
        self.optimizers = self._make_optimizers()
        self.optimizer = self.optimizers["main"]
        self._signal_objectives = []
        for name, signal in self.learned_signals.items():
            self.optimizers[name] = Adam(signal.named_parameters(), signal.learning_rate)
            self._signal_objectives.append(signal.objective(self.optimizers[name]))
        self._cloning = None
        if (cloning := self.settings.behavioral_cloning) is not None:
            optimizer = self.optimizers["cloning"] = self.optimizer.for_prefix("actor.")
            expert, batch_size = (
                self.context.demonstrations[cloning.demo_path],
                self.settings.hyperparameters.batch_size,
            )
            self._cloning = BehavioralCloning(
                cloning, self.actor, expert, optimizer, batch_size, self.sequence_length, self.sampler
            )
            self._cloning_step = self._gradient_step([self._cloning.objective()])

    def _make_optimizers(self) -> dict[str, Adam]:
        """The one called `main` starts with the actor's weights."""
        own = [(name, parameter) for name, parameter in self.named_parameters() if not name.startswith("signals.")]
        return {"main": Adam(own, self.settings.hyperparameters.learning_rate)}

    def _workers(self) -> int:
        samples = self.samples_in_loss or any(each.samples_in_loss for each in self.learned_signals.values())
        if samples or self.settings.behavioral_cloning or self.device.type != "cpu":
            return 1
        return WORKERS if sum(each.numel() for each in self.parameters()) <= MAX_WEIGHTS_FOR_WORKERS else 1

    def _gradient_step(self, objectives: Sequence[Objective[Any]]) -> GradientStep:
        return GradientStep(objectives, self.pool, self.metrics)

    def _set_learning_rate(self, schedule: str, step: int) -> None:
        start, max_steps = self.settings.hyperparameters.learning_rate, self.settings.max_steps
        self.optimizer.learning_rate = scheduled(schedule, start, FINAL_LEARNING_RATE, step, max_steps)
        self.metrics.record("Policy/Learning Rate", self.optimizer.learning_rate)

    @torch.no_grad()
    def _rewards(self, batch: Batch) -> Tensor:
        """Return [steps, signals]."""
        return torch.stack([signal.rewards(batch) for signal in self.reward_signals.values()], 1)

    def _over_rows(self, rows: Ints, compute: Callable[[Batch], list[Tensor]]) -> list[Tensor]:
        return self.pool.concatenate(compute, Batch.of_rows(self.buffer, self.device, rows))

    def _update_cloning(self, step: int) -> None:
        if self._cloning is not None:
            for batch in self._cloning.batches(step, self.random):
                if self.context.halt.is_set():
                    return
                self._cloning_step(batch)
