"""One behavior in a run: it acts, collects experience and learns."""

import copy
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from samesight.algorithms.base import Algorithm
from samesight.algorithms.micro_batches import use_threads
from samesight.algorithms.self_play import OpponentPool, TeamScheduler
from samesight.errors import TrainingError
from samesight.networks.actor import Actor
from samesight.networks.inference import acts_on_the_cpu
from samesight.reporting.events import ELO
from samesight.rollout.agents import AgentBatch, PlayerBatch
from samesight.rollout.collector import Collector, Episodes
from samesight.rollout.exploration import CorrelatedNoise
from samesight.rollout.policy import Decision, Policy
from samesight.specs import ActionTuple, Observations, Steps, as_floats, split_team
from samesight.training.auto.learning_curve import LearningCurve
from samesight.training.device import Threads
from samesight.training.monitoring.statistics import Stats
from samesight.training.monitoring.timers import IdleMeter

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 8
DISCARD_EVERY = 1024
MAX_SKIPPED_IN_A_ROW = 2000
# With less time spent waiting for the game, a second thread would only compete with acting.
DEFER_ABOVE_IDLE_SHARE = 2 / 3


class Trainer:
    def __init__(
        self,
        name: str,
        algorithm: Algorithm,
        first: Steps,
        threads: Threads,
        team_scheduler: TeamScheduler,
        inference: bool,
        initialized: bool = False,
    ) -> None:
        settings, actor = algorithm.settings, algorithm.actor
        self.name, self.settings, self.algorithm, self.inference = name, settings, algorithm, inference
        self.first_step = self.step = 0
        self.updated = False
        self.initialized = initialized
        """Its first weights came from another run."""
        self._threads, self._team_scheduler, self._newest = threads, team_scheduler, first
        # Acting has weights of its own if an update must not change them under it, or if it runs on another device.
        moved = algorithm.device.type != "cpu" and acts_on_the_cpu(actor.spec, algorithm.on_policy)
        is_copy = moved or settings.threaded or algorithm.exports_average
        acting = copy.deepcopy(actor).to("cpu" if moved else algorithm.device) if is_copy else actor
        deterministic, (own_random, rival_random) = settings.network_settings.deterministic, algorithm.random.spawn(2)
        self._noise = None
        if algorithm.correlated_noise and not inference and not deterministic:
            self._noise = CorrelatedNoise(actor.spec.action_spec.continuous_size, sum(actor.branch_sizes), own_random)
            self._noise.warming_up = algorithm.wants_random_actions and not initialized
        rollout_critic = None if inference else algorithm.rollout_critic
        self._policy = Policy(acting, deterministic, own_random, rollout_critic, self._noise)
        self._policy.compile(self._threads.acting, live=not algorithm.on_policy)
        self.opponent_pool = OpponentPool(settings.self_play, acting, rival_random) if settings.self_play else None
        self._opponent = (
            Policy(self.opponent_pool.opponent, deterministic, rival_random) if self.opponent_pool else None
        )
        if self._opponent is not None:
            self._opponent.compile(self._threads.acting, live=True)
        extrinsic = settings.reward_signals.get("extrinsic")
        self.stats = Stats(extrinsic.strength if extrinsic else None, always_grouped=algorithm.uses_groups)
        self._collector = self._new_collector()
        self._executor, self._idle = ThreadPoolExecutor(1, f"update of {name}"), IdleMeter()
        self._running: Future[None] | None = None
        self._unrecorded: tuple[AgentBatch, Decision | None] | None = None
        self._skipped = 0
        self._curve: LearningCurve | None = None
        if initialized and settings.is_auto:  # The other run's game may have paid other rewards.
            algorithm.get_buffer("untrained_return").zero_()
        self.in_last_lesson = True
        self.model_step: int | None = None
        """Set if `use_best_weights` went back to the policy of an earlier step."""

    @property
    def step_limit(self) -> int | None:
        return self.settings.step_limit

    @property
    def acting_actor(self) -> Actor:
        return self._policy.actor

    @property
    def finished(self) -> bool:
        return not self.inference and (self.step >= self.settings.max_steps or self._has_plateaued)

    @property
    def _has_plateaued(self) -> bool:
        return self._curve is not None and self._curve.has_plateaued and self.step_limit is None and self.in_last_lesson

    @property
    def learning(self) -> bool:
        return not self.inference and not self.finished

    @property
    def update_is_due(self) -> bool:
        return self.learning and self._collector.waiting > self.algorithm.steps_before_update

    def samples(self) -> list[Observations]:
        """Return a few of the newest real observations."""
        return [np.array(as_floats(values[-SAMPLE_ROWS:]), order="C") for values in self._newest.observations]

    def act(self, parts: Sequence[PlayerBatch]) -> list[tuple[PlayerBatch, ActionTuple]]:
        """Decide for all parts in one pass. Call `record` once the actions are on their way."""
        use_threads(self._threads.acting)
        answers = []
        if self.opponent_pool is not None and self._opponent is not None:
            self._team_scheduler.played({split_team(part.qualified_name)[1] for part in parts})
            parts, rivals = _by_side(parts, self._team_scheduler.learning_team)
            if rivals:
                answers = _split(rivals, self._opponent.decide(agent_batch := AgentBatch.of(rivals)))
                self.opponent_pool.opponent_played(agent_batch.steps.deciding)
        if parts:
            agent_batch = AgentBatch.of(parts)
            decision = self._policy.decide(agent_batch)
            self._unrecorded, self._newest = (agent_batch, decision), agent_batch.steps
            answers += _split(parts, decision)
        return answers

    def record(self) -> Episodes | None:
        if self._unrecorded is None:
            return None
        before, episodes = self._collector.steps, self._collector.record(*self._unrecorded)
        self._unrecorded = None
        if not self.finished:
            self.step += self._collector.steps - before
        if episodes is not None:
            self.stats.add_episodes(episodes)
            self._follow_return(episodes)
        if self.opponent_pool is not None and self.learning:
            self.opponent_pool.learned_until(self.step)
            if episodes is not None and (rival := self._team_scheduler.rival()):
                self.opponent_pool.rate(episodes, rival)
        if self.opponent_pool is not None and episodes is not None:
            self.stats.add(ELO, self.opponent_pool.elo)
        return episodes

    def learn(self) -> None:
        """Run the update that is due. With `threaded` it runs beside the game, and else any part that it defers."""
        waiting = self._collector.waiting
        if self._running is not None:
            is_ready = self._running.done() and not self.algorithm.lockstep
            if not is_ready and waiting <= self.algorithm.max_pending_steps:
                return
            self.wait_for_update()
        if self.update_is_due:
            self.updated = True
            update = partial(self.algorithm.update, self._collector.take(), self.step)
            if self.settings.threaded:
                self._running = self._executor.submit(self._run, update)
            else:
                self._update_now(update)
        elif not self.learning and waiting > DISCARD_EVERY:
            self._collector.take()
            self._collector.sweep(self.algorithm.rows_to_keep())

    def wait_for_weights(self) -> None:
        """Let a running update end. Acting gets its result no sooner, so a save by the clock cannot change a run."""
        if self._running is not None:
            self._running.result()

    def wait_for_update(self) -> None:
        if self._running is not None:
            running, self._running = self._running, None
            running.result()
            if self.settings.threaded:
                self._update_policy()
            self._after_update()

    def forget(self, player: int | None = None) -> None:
        """Discard the unfinished episodes of one player, or of all."""
        for each in (self._collector, self._policy, self._opponent):
            if each is not None:
                each.forget(player)

    def start_over(self) -> None:
        """Discard all experience so far, because its images were misread. This happens only before the first update."""
        self.forget()
        self._collector, self.step = self._new_collector(), self.first_step
        self._collector.sweep(self.algorithm.rows_to_keep())

    def begin_lesson(self, is_last: bool) -> None:
        """The returns of different lessons cannot be compared."""
        self._curve, self.in_last_lesson = None, is_last

    def use_best_weights(self) -> None:
        """Before the last save: go back to an earlier policy, if auto's return has clearly fallen since."""
        if self._curve is not None and (best := self._curve.better_than_latest()):
            self.algorithm.load_policy(best.weights)
            self.model_step = best.step
            logger.info(
                "%s: the return has fallen, so the model is the policy of step %d, which earned %.3f.",
                self.name,
                best.step,
                best.earned.value,
            )

    def close(self) -> None:
        self._executor.shutdown()
        self.algorithm.close()

    def _follow_return(self, episodes: Episodes) -> None:
        """Under self-play the return stays level however well the agent plays."""
        if not self.settings.is_auto or self.opponent_pool is not None or not self.learning:
            return
        self._curve = self._curve or LearningCurve(self.step, self.algorithm.get_buffer("untrained_return"))
        self._curve.add(episodes.returns + episodes.group_returns, self.step, self._policy.actor)
        if self._has_plateaued:
            logger.info("%s: the return has stopped rising, so training ends. To continue, use --resume.", self.name)

    def _new_collector(self) -> Collector:
        algorithm = self.algorithm
        track_groups = algorithm.uses_groups or self.opponent_pool is not None
        return Collector(
            algorithm.buffer,
            self.settings.time_horizon,
            algorithm.sequence_length,
            bool(algorithm.ignores_ends.any()),
            track_groups,
        )

    def _update_now(self, update: Callable[[], None]) -> None:
        algorithm = self.algorithm
        algorithm.may_defer = algorithm.device.type == "cpu" and self._idle.share() > DEFER_ABOVE_IDLE_SHARE
        self._run(update)
        self._update_policy()
        if algorithm.deferred is None:
            self._after_update()
        else:
            self._running, algorithm.deferred = self._executor.submit(self._run, algorithm.deferred), None
        self._idle = IdleMeter()

    def _run(self, update: Callable[[], None]) -> None:
        use_threads(self._threads.learning)
        torch.set_flush_denormal(True)  # Adam's moments decay into denormal numbers, which CPUs are very slow at.
        try:
            update()
        finally:
            torch.set_flush_denormal(False)

    def _update_policy(self) -> None:
        algorithm = self.algorithm
        if self._policy.actor is not algorithm.actor:
            self._policy.actor.load_state_dict(algorithm.acting_weights())
        if algorithm.on_policy:
            self._policy.compile(self._threads.acting)
        if self._noise is not None:
            self._noise.warming_up &= algorithm.wants_random_actions
            self._noise.sparse_rewards = algorithm.sparse_rewards

    def _after_update(self) -> None:
        algorithm = self.algorithm
        if algorithm.has_freed_rows():
            self._collector.sweep(algorithm.rows_to_keep())
        self.stats.add_metrics(algorithm.metrics.pop())
        skipped = sum(optimizer.skipped for optimizer in algorithm.optimizers.values())
        if skipped and not self._skipped:
            logger.warning(
                "%s: a gradient step was left out because it was not finite. %s", self.name, self._overflow()
            )
        self._skipped = skipped
        if algorithm.optimizer.skipped_in_a_row > MAX_SKIPPED_IN_A_ROW:
            raise TrainingError(f"{self.name} cannot learn, because no gradient is finite. {self._overflow()}")

    def _overflow(self) -> str:
        buffer = self.algorithm.buffer
        return (
            f"The largest reward is {np.abs(buffer.reward[: buffer.used]).max():.3g}. Keep rewards and observations "
            "near -1 to 1, or lower learning_rate. The weights are unharmed."
        )


def _by_side(parts: Sequence[PlayerBatch], learning_team: int | None) -> tuple[list[PlayerBatch], list[PlayerBatch]]:
    own: list[PlayerBatch] = []
    rivals: list[PlayerBatch] = []
    for part in parts:
        (own if split_team(part.qualified_name)[1] == learning_team else rivals).append(part)
    return own, rivals


def _split(parts: Sequence[PlayerBatch], decision: Decision | None) -> list[tuple[PlayerBatch, ActionTuple]]:
    if decision is None:
        return []
    if len(parts) == 1:
        return [(parts[0], decision.actions)]
    answers, start, actions = [], 0, decision.actions
    for part in parts:
        rows = slice(start, start := start + part.steps.deciding)
        if part.steps.deciding:
            answers.append((part, ActionTuple(actions.continuous[rows], actions.discrete[rows])))
    return answers
