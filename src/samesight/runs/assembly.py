"""Build a behavior's trainer when the game first reports it."""

import logging
import threading
import zlib
from collections.abc import Callable

import numpy as np
import torch

from samesight.config.schema import GAILSettings, RunOptions, TrainerSettings
from samesight.envs.pool import Pool
from samesight.learning.demonstrations import load_demonstrations
from samesight.learning.learner import Learner, Setup
from samesight.learning.poca import POCA
from samesight.learning.ppo import PPO
from samesight.learning.sac import SAC
from samesight.learning.self_play import Rotation
from samesight.runs.capacity import check_buffer_fits
from samesight.runs.checkpoint import LEAGUE
from samesight.runs.device import faster_device, threads_for
from samesight.runs.replay_file import load_replay
from samesight.runs.starting import Start, Starts, restore
from samesight.runs.trainer import Trainer
from samesight.specs import BehaviorSpec, Steps, split_team

log = logging.getLogger(__name__)

LEARNERS: dict[str, Callable[[Setup], Learner]] = {"ppo": PPO, "poca": POCA, "sac": SAC}
HEAVY_POLICY = 20_000_000


def demo_paths(settings: TrainerSettings) -> set[str]:
    paths = {signal.demo_path for signal in settings.reward_signals.values() if isinstance(signal, GAILSettings)}
    return paths | ({settings.behavioral_cloning.demo_path} if settings.behavioral_cloning else set())


class Assembly:
    def __init__(
        self, options: RunOptions, pool: Pool, starts: Starts, device: torch.device | None, halt: threading.Event
    ) -> None:
        self._options, self._pool, self._starts, self._halt = options, pool, starts, halt
        self._device, self._most_threads = device, torch.get_num_threads()
        self.rotation = Rotation(starts.shared.learning_team)
        for behavior, start in starts.by_behavior.items():
            facts = start.checkpoint.facts
            readings = {f"obs_{index}": reading for index, reading in enumerate(facts.readings) if reading}
            pool.recall_readings(behavior, readings, facts.package_version)

    def build(self, name: str, spec: BehaviorSpec, first: Steps) -> Trainer:
        options, pool, env = self._options, self._pool, self._options.env_settings
        settings = options.settings_for(name, in_game=[split_team(each)[0] for each in pool.specs])
        agents, inference = max(first.deciding, 1), options.checkpoint_settings.inference
        if not inference:
            check_buffer_fits(name, spec, settings, first, agents * env.num_envs)
        device, reason = (self._device, "as asked") if self._device else faster_device(spec, settings, agents)
        log.info("%s: %s on %s (%s).", name, settings.trainer_type.upper(), device, reason)
        demonstrations = {
            path: load_demonstrations(path, spec, pool.package_version, env.image_order)
            for path in demo_paths(settings)
        }
        random = np.random.default_rng([env.seed, zlib.crc32(name.encode())])
        torch.manual_seed(int(random.integers(1 << 62)))
        learner = LEARNERS[settings.trainer_type](Setup(spec, settings, device, random, demonstrations, self._halt))
        _warn_of_heavy_goals(name, learner)
        start = self._starts.take(name)
        if start is not None:
            restore(learner, start)
        threads = threads_for(learner.actor, settings.hyperparameters.batch_size, agents, self._most_threads)
        trainer = Trainer(name, learner, first, threads, self.rotation, inference)
        if start is not None:
            self._take_up(trainer, start)
        return trainer

    def _take_up(self, trainer: Trainer, start: Start) -> None:
        checkpoint, facts = start.checkpoint, start.checkpoint.facts
        if not start.resumed:
            log.info("%s: initialized from %s.", trainer.name, checkpoint.path)
            return
        log.info("%s: resuming from step %d of %s.", trainer.name, facts.step, checkpoint.path)
        trainer.first_step = trainer.step = facts.step
        if trainer.league is not None and facts.league is not None:
            trainer.league.restore(facts.league, checkpoint.under(LEAGUE))
        if isinstance(trainer.learner, SAC) and trainer.learning:
            load_replay(trainer.learner, checkpoint.path.parent)
        if trainer.finished:
            log.warning("%s has already reached max_steps. Raise it in the config to train on.", trainer.name)


def _warn_of_heavy_goals(name: str, learner: Learner) -> None:
    layer = learner.actor.body.goal_layer
    if layer is not None and (count := layer.generator.weight.numel()) > HEAVY_POLICY:
        log.warning(
            "%s: conditioning on goals takes %d million weights per network, as it grows with the cube of "
            "hidden_units. Lower that, or set `goal_conditioning_type: none`.",
            name,
            count // 1_000_000,
        )
