"""Auto's soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905), with one categorical critic and n-step targets.

Each discrete branch has its own Q values (Tavakoli et al., 2018, arXiv:1711.08946). Values are in the critic's units:
a return is `center + scale * value`, so that neither the size nor the offset of the rewards matters.
"""

import copy
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from samesight.algorithms.adam import Adam
from samesight.algorithms.auto.initialization import prepare
from samesight.algorithms.base import AlgorithmContext
from samesight.algorithms.gradient_step import Objective
from samesight.algorithms.losses import Loss, mean_value
from samesight.algorithms.metrics import ENTROPY, POLICY_LOSS, VALUE_LOSS
from samesight.algorithms.off_policy import OffPolicyAlgorithm
from samesight.config.behavior import AutoSettings, TrainerSettings
from samesight.networks.actor import MASKED_LOGIT
from samesight.networks.categorical_critic import CategoricalCritic
from samesight.networks.layers import concat, frozen
from samesight.rollout.batch import Batch
from samesight.rollout.buffer import RUNNING, TERMINATED
from samesight.rollout.n_step import NStep, n_step
from samesight.rollout.trajectories import Trajectories

CONTINUOUS_N_STEP, DISCRETE_N_STEP, TAU, ACTOR_EVERY = 3, 6, 0.1, 2
CRITIC_RATE_FACTOR, BETAS = 2, (0.9, 0.99)
# The learning rates start at these multiples, and have fallen back after this many steps of the critic.
BOOSTED_UPDATES, ACTOR_BOOST, CRITIC_BOOST = 4000, 2, 5
CRITIC_WIDTH = 128
# The game is played by a short moving average of the policy. A longer one earns more, but learns less from playing.
ACTING_SPAN, EXPORTED_SHARE, MAX_EXPORTED_SPAN = 256, 0.05, 2048  # In steps; as a share of the run's steps; in steps.
RECENCY = 1.5  # Half of a batch comes from the newest quarter of the buffer.
LOWEST_LOGIT = -10.0  # A very bad choice must not outweigh the small differences between good ones.
DISCRETE_WEIGHT = 0.01  # Beside the loss of the continuous actions.
STEPS_PER_ROUND = 128  # The game plays this many steps while the steps before them are learned from.
SAMPLED_BATCHES = 64
LEARNING_STARTS = 512
REFILL_STEPS = 5000  # After a resume with no buffer. On only a few steps of good play, a trained policy can collapse.
# Half of the agents act at random until this many episodes have ended, but for no more than this many steps.
RANDOM_EPISODES, RANDOM_STEPS = 8, 10_000
FIRST_ALPHA, ALPHA_RATE, LOG_ALPHA_RANGE = 0.01, 0.01, (-12.0, 0.0)
CONTINUOUS_ENTROPY, DISCRETE_ENTROPY = -0.5, 0.35  # For each dimension; as a share of the largest possible.
# Actions that must work together start with one more unit of entropy, or they settle on the first gait that they find.
# It fades over this many steps of the actor for each action after the first.
EXPLORING_UPDATES = 500
# The returns seen so far fill this much of the critic's range on each side, which leaves room to improve on them.
USED_RANGE, RANGE_SAMPLES, RANGE_HORIZON = 3.5, 512, 200
ALPHA_TAGS = ("Policy/Continuous Entropy Coeff", "Policy/Discrete Entropy Coeff")
ENTROPY_GAP_TAGS = ("Policy/Continuous Entropy Gap", "Policy/Discrete Entropy Gap")  # The target less the entropy.


class CriticInputs(NamedTuple):
    observations: list[Tensor]
    next_observations: list[Tensor]
    next_action_mask: Tensor | None
    continuous: Tensor | None
    choices: Tensor | None
    rewards: Tensor
    discounts: Tensor
    noise: Tensor | None


class ActorInputs(NamedTuple):
    observations: list[Tensor]
    action_mask: Tensor | None
    continuous: Tensor | None
    noise: Tensor | None


class AutoSAC(OffPolicyAlgorithm):
    scales_rewards = True
    lockstep = correlated_noise = exports_average = True
    log_alpha: Tensor
    """For the continuous actions, then for the discrete ones."""
    return_range: Tensor
    warmed_up: Tensor

    def __init__(self, context: AlgorithmContext) -> None:
        hyperparameters = context.settings.hyperparameters
        assert isinstance(hyperparameters, AutoSettings)
        super().__init__(context, (), hyperparameters.save_replay_buffer)
        prepare(self)
        self._steps_per_update, self._gamma = hyperparameters.steps_per_update, float(self.gammas[0])
        self._size, self._branches = context.spec.action_spec
        network, inputs = self.settings.network_settings, self.actor.body.encoder.size + self._size
        width = max(network.hidden_units, CRITIC_WIDTH)
        self.q = CategoricalCritic(inputs, width, max(network.num_layers, 1), sum(self._branches))
        self.target = copy.deepcopy(self.q).requires_grad_(False)
        self.online_actor = copy.deepcopy(self.actor)
        """The one that learns. `actor`, which is exported, is its moving average and so much steadier."""
        del self.online_actor.intake
        self.register_buffer("log_alpha", torch.full((2,), math.log(FIRST_ALPHA)))
        self.register_buffer("return_range", torch.zeros(2))
        self.register_buffer("warmed_up", torch.zeros(()))
        self._finish_setup()
        self.pool.size = sys.maxsize  # Batch normalization needs the whole batch at once.
        self._q_parameters = list(self.q.parameters())
        self._target_weights, self._source_weights = _weights(self.target), _weights(self.q)
        self._critic_step = self._gradient_step([Objective(self.optimizers["q"], self._gather, self._critic_loss)])
        self._actor_step = self._gradient_step(
            [Objective(self.optimizer, self._gather_for_actor, self._actor_loss, self._update_alpha)]
        )
        self.steps_before_update = self.max_pending_steps = STEPS_PER_ROUND - 1
        self._in_replay = np.zeros(1, np.bool_)
        self._episodes = self._updates = self._range_due = 0
        self._updates_due = 0.0
        self._acting: dict[str, Tensor] = {}

    @classmethod
    def passes_per_step(cls, settings: TrainerSettings) -> float:
        assert isinstance(settings.hyperparameters, AutoSettings)
        return 4 * settings.hyperparameters.batch_size / settings.hyperparameters.steps_per_update

    @property
    def wants_random_actions(self) -> bool:
        return not self.warmed_up

    def update(self, trajectories: Trajectories, step: int) -> None:
        rows = trajectories.rows
        self.buffer.update_normalizer(self.actor.intake, rows)
        self._add_to_replay(trajectories.cut(1))
        self._mark_usable(rows)
        self._episodes += int((self.buffer.ending[trajectories.last_rows] != RUNNING).sum())
        lost_steps = step - self.replay.steps_seen
        if self.replay.steps_seen < max(LEARNING_STARTS, min(lost_steps, REFILL_STEPS)):
            return
        if not self._updates:
            self.sparse_rewards = self._only_actions_are_rewarded()
        if self._episodes >= RANDOM_EPISODES or self.replay.steps_seen >= RANDOM_STEPS:
            self.warmed_up.fill_(1)
        if self.replay.steps_seen >= self._range_due:
            self._update_return_range()
        if not self.optimizer.state["steps"]:  # --initialize-from has set only `actor`.
            torch._foreach_copy_(_weights(self.online_actor), _weights(self.actor))
        self._set_learning_rates()
        self.metrics.record("Policy/Learning Rate", self.optimizer.learning_rate)
        self._updates_due += len(rows) / self._steps_per_update
        for batch in self._batches(int(self._updates_due) - self._updates):
            self._critic_step(batch)
            self.q.normalize_weights()
            torch._foreach_lerp_(self._target_weights, self._source_weights, TAU)
            self._updates += 1
            if self._updates % ACTOR_EVERY == 0:
                self._actor_step(batch)
        self._update_averages(len(rows), step)

    def acting_weights(self) -> dict[str, Tensor]:
        return self.actor.state_dict() | self._acting

    def load_policy(self, weights: dict[str, Tensor]) -> None:
        super().load_policy(weights)
        torch._foreach_copy_(_weights(self.online_actor), _weights(self.actor))
        self._acting = {}

    def load_replay_arrays(self, arrays: dict[str, NDArray[Any]]) -> None:
        super().load_replay_arrays(arrays)
        self._mark_usable(self.replay.contents().rows)

    def _make_optimizers(self) -> dict[str, Adam]:
        rate = self.settings.hyperparameters.learning_rate
        return {
            "main": Adam(self.online_actor.named_parameters("online_actor"), rate, BETAS),
            "q": Adam(self.q.named_parameters("q"), rate * CRITIC_RATE_FACTOR, BETAS),
        }

    def _set_learning_rates(self) -> None:
        """Large steps fit the first data quickly, and would later be only noise."""
        rate, critic = self.settings.hyperparameters.learning_rate, self.optimizers["q"]
        boost = max(BOOSTED_UPDATES / (int(critic.state["steps"]) + 1), 1)
        self.optimizer.learning_rate = rate * min(boost, ACTOR_BOOST)
        critic.learning_rate = rate * CRITIC_RATE_FACTOR * min(boost, CRITIC_BOOST)

    def _update_averages(self, new_steps: int, step: int) -> None:
        self._acting = self._acting or {name: each.data.clone() for name, each in self.actor.named_parameters()}
        online, span = _weights(self.online_actor), min(max(EXPORTED_SHARE * step, ACTING_SPAN), MAX_EXPORTED_SPAN)
        torch._foreach_lerp_(list(self._acting.values()), online, min(new_steps / ACTING_SPAN, 1))
        torch._foreach_lerp_(_weights(self.actor), online, min(new_steps / span, 1))

    def _mark_usable(self, rows: NDArray[Any]) -> None:
        """An n-step target must not run into rows that the game is still filling. The last entry stays false."""
        if self._overflowed or len(self._in_replay) <= len(self.buffer.next):
            self._in_replay, rows = np.zeros(len(self.buffer.next) + 1, np.bool_), self.replay.contents().rows
        self._in_replay[rows] = True

    def _update_return_range(self) -> None:
        """Widen the range to the discounted returns of some stored steps, among them the extreme rewards."""
        buffer, stored = self.buffer, self.replay.contents().rows
        rewards = buffer.reward[stored].astype(np.float64) + buffer.group_reward[stored]
        average = float(mean_value(rewards.mean(), self._gamma, (buffer.ending[stored] >= TERMINATED).mean()))
        rows = np.concatenate([self.random.choice(stored, RANGE_SAMPLES), stored[[rewards.argmin(), rewards.argmax()]]])
        sums = n_step(buffer, rows, self._in_replay, RANGE_HORIZON, self._gamma)
        returns = np.append(sums.rewards + sums.discounts * average, self.return_range.tolist() * self._has_range())
        self.return_range.copy_(torch.tensor([returns.min(), returns.max()]))
        low, high = self.return_range.tolist()
        self._center = (low + high) / 2
        self._scale = max((high - low) / 2, 1e-3 * abs(self._center)) / USED_RANGE or 1.0
        self._range_due = self.replay.steps_seen + max(4 * STEPS_PER_ROUND, len(stored) // 20)
        self.metrics.record("Policy/Extrinsic Value", average)

    def _only_actions_are_rewarded(self) -> bool:
        """Return whether a constant and a cost on each continuous action explain the rewards so far."""
        buffer, rows = self.buffer, self.replay.contents().rows[-LEARNING_STARTS:]
        rewards, actions = buffer.reward[rows].astype(np.float64) + buffer.group_reward[rows], buffer.continuous[rows]
        rewards -= rewards.mean()
        costs = np.column_stack([np.ones(len(rows)), actions, np.abs(actions), actions**2])
        unexplained = rewards - costs @ np.linalg.lstsq(costs, rewards, rcond=None)[0]
        return bool(np.square(unexplained).sum() <= 0.01 * np.square(rewards).sum())

    def _has_range(self) -> bool:
        return bool(self.return_range.any())

    def _batches(self, count: int) -> Iterator[Batch]:
        """Sample many batches at once, since NumPy's calls cost more than their work on a single one."""
        steps = CONTINUOUS_N_STEP if self._size else DISCRETE_N_STEP
        for start in range(0, count, SAMPLED_BATCHES):
            size = min(count - start, SAMPLED_BATCHES) * self.sequences_per_batch
            samples = self.replay.sample_recent(size, self.random, RECENCY)
            rewards, discounts, next_rows = n_step(self.buffer, samples.rows, self._in_replay, steps, self._gamma)
            rewards = (rewards - (1 - discounts) * self._center) / self._scale
            self._sums = NStep(rewards[:, None], discounts[:, None], next_rows)
            for places in np.arange(size).reshape(-1, self.sequences_per_batch):
                if self.context.halt.is_set():
                    return
                yield Batch(self.buffer, self.device, samples, places)

    def _gather(self, batch: Batch) -> CriticInputs:
        next_rows = self._sums.next_rows[batch.places]
        # A last observation has no mask of its own, and its row may hold an old one.
        masked = (
            self.buffer.masked
            and self.buffer.action_mask[next_rows] & self._in_replay.take(next_rows, mode="clip")[:, None]
        )
        return CriticInputs(
            batch.observations,
            batch.observations_at(next_rows),
            None if masked is False else batch.tensor(masked),
            batch.continuous if self._size else None,
            batch.one_hot_choices if self._branches else None,
            batch.tensor(self._sums.rewards[batch.places].astype(np.float32)),
            batch.tensor(self._sums.discounts[batch.places].astype(np.float32)),
            self._noise(batch),
        )

    def _critic_loss(self, inputs: CriticInputs) -> Loss:
        rows = len(inputs.rewards)
        with torch.no_grad():
            observations = self.actor.intake.forward(inputs.next_observations)
            policy = self.online_actor.forward(observations, inputs.next_action_mask, None)
            now, later = concat(self.actor.intake.forward(inputs.observations)), concat(observations)
            entropy_bonus: Tensor | float = 0.0
            if policy.continuous is not None and inputs.noise is not None and inputs.continuous is not None:
                action, log_prob = policy.continuous.sample_squashed(inputs.noise)
                entropy_bonus = -self.log_alpha[0].exp() * log_prob[:, None]
                now, later = torch.cat([now, inputs.continuous], 1), torch.cat([later, action], 1)
            both = torch.cat([now, later])  # Normalized apart, the two would lose their average difference.
            values = self.target.values(self.target.features(both)[rows:])
            if policy.branches:  # Discrete actions get no entropy bonus, which would pay for never ending an episode.
                values = (concat(policy.branches).exp() * values).sum(1, keepdim=True) / len(self._branches)
            target = self.q.histogram(
                torch.addcmul(inputs.rewards, inputs.discounts, values + entropy_bonus)
            ).unsqueeze(1)
            if inputs.choices is not None:
                target = target * inputs.choices.unsqueeze(2)
        log_histograms = self.q.logits(self.q.features(both)[:rows]).log_softmax(2)
        loss = (target * log_histograms).sum() / (-rows * max(len(self._branches), 1))
        return Loss(loss, {VALUE_LOSS: loss})

    def _gather_for_actor(self, batch: Batch) -> ActorInputs:
        continuous = batch.continuous if self._size else None
        return ActorInputs(batch.observations, batch.action_mask, continuous, self._noise(batch))

    def _actor_loss(self, inputs: ActorInputs) -> Loss:
        observations = self.actor.intake.forward(inputs.observations)
        policy, alphas = self.online_actor.forward(observations, inputs.action_mask, None), self.log_alpha.exp()
        both, rows, parts = concat(observations), len(observations[0]), []
        metrics: dict[str, Tensor] = {}
        if policy.continuous is not None and inputs.noise is not None and inputs.continuous is not None:
            action, log_prob = policy.continuous.sample_squashed(inputs.noise)
            both = torch.cat([torch.cat([both, action], 1), torch.cat([both, inputs.continuous], 1)])
            parts.append(alphas[0] * log_prob.mean())
            metrics |= {
                ALPHA_TAGS[0]: alphas[0],
                ENTROPY_GAP_TAGS[0]: CONTINUOUS_ENTROPY + log_prob.mean() / self._size,
            }
        with frozen(self._q_parameters):
            values = self.q.values(self.q.features(both, fixed_statistics=True)[:rows])
        if policy.branches:
            log_probs = concat(policy.branches)
            parts.append(self._discrete_loss(policy.branches, values.detach() / alphas[1], inputs.action_mask))
            probs = log_probs.detach().exp()
            values, entropy = (probs * values).sum(1) / len(self._branches), (probs * log_probs).sum() / -rows
            largest = max(sum(map(math.log, self._branches)), 1e-9)
            metrics |= {ALPHA_TAGS[1]: alphas[1], ENTROPY_GAP_TAGS[1]: DISCRETE_ENTROPY - entropy / largest}
        loss = sum(parts, -values.mean())
        return Loss(loss, {POLICY_LOSS: loss, ENTROPY: policy.entropy(), **metrics})

    def _discrete_loss(self, branches: list[Tensor], scores: Tensor, action_mask: Tensor | None) -> Tensor:
        """Fit each branch's logits to its scaled Q values. SAC's own loss stalls once a choice is nearly certain."""
        allowed = torch.ones_like(scores)
        if action_mask is not None:
            scores, allowed = scores.masked_fill(action_mask, MASKED_LOGIT), allowed.masked_fill(action_mask, 0)
        sizes, losses = list(self._branches), []
        for log_probs, own, weights in zip(branches, scores.split(sizes, 1), allowed.split(sizes, 1), strict=True):
            errors = (log_probs - own.log_softmax(1).clamp(min=LOWEST_LOGIT)) * weights
            # Adding the same number to every logit changes nothing.
            errors = errors - weights * (errors.sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1))
            losses.append(errors.square().mean())
        return DISCRETE_WEIGHT * sum(losses[1:], losses[0])

    def _update_alpha(self, metrics: dict[str, Tensor]) -> None:
        gaps = [float(metrics.get(tag, 0)) for tag in ENTROPY_GAP_TAGS]
        if self._size > 1:
            gaps[0] += math.exp(-int(self.optimizer.state["steps"]) / (EXPLORING_UPDATES * (self._size - 1)))
        changes = torch.tensor([ALPHA_RATE * max(min(gap, 1), -1) if math.isfinite(gap) else 0 for gap in gaps])
        self.log_alpha.add_(changes.to(self.device)).clamp_(*LOG_ALPHA_RANGE)

    def _noise(self, batch: Batch) -> Tensor | None:
        return self.sampler.normal(len(batch), self._size) if self._size else None


def _weights(module: nn.Module) -> list[Tensor]:
    return [parameter.data for parameter in module.parameters()]
