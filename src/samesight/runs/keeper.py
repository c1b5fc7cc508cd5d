"""Save one behavior: checkpoints by step and by the clock, and a checked model with each."""

import errno
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from samesight.envs.pool import Pool
from samesight.learning.sac import SAC
from samesight.networks.export import export_actor
from samesight.runs.checkpoint import LEAGUE, SAMPLES, Checkpoint, Facts, SharedState
from samesight.runs.files import write_whole
from samesight.runs.folder import RunFolder
from samesight.runs.replay_file import save_replay
from samesight.runs.trainer import Trainer

log = logging.getLogger(__name__)

RECOVERY_SECONDS = 300


class Keeper:
    """No failure here ends training. `save` says whether it worked, and the next one tries again."""

    def __init__(
        self, trainer: Trainer, folder: RunFolder, pool: Pool, time_scale: float, shared: Callable[[], SharedState]
    ) -> None:
        self._trainer, self._folder, self._pool = trainer, folder, pool
        self._time_scale, self._shared = time_scale, shared
        self.shelf, self.model_path = folder.shelf(trainer.name), folder.model_path(trainer.name)
        self._saved_step, self._saved_at = trainer.step, time.monotonic()

    def try_export(self) -> None:
        """Find a fault of the export now, and not at the end of the run."""
        self._export(self._facts(SharedState()))

    def save_if_due(self) -> bool:
        """Return whether anything was due."""
        trainer, interval = self._trainer, self._trainer.settings.checkpoint_interval
        if trainer.step // interval > self._saved_step // interval and not trainer.finished:
            self.save()
        elif time.monotonic() - self._saved_at > RECOVERY_SECONDS:
            try:
                self._checkpoint(self.shelf.recovery).write()
            except OSError as error:
                _warn_of(error, self.shelf.recovery)
        else:
            return False
        return True

    def save(self) -> bool:
        """Write a numbered checkpoint and its model. Older ones go only when the new one is whole."""
        trainer, learner = self._trainer, self._trainer.learner
        checkpoint = self._checkpoint(self.shelf.path_for(trainer.step))
        self._saved_step = trainer.step
        try:
            surplus = self.shelf.add(checkpoint, trainer.settings.keep_checkpoints)
        except OSError as error:
            _warn_of(error, checkpoint.path)
            return False
        model = self._export(checkpoint.facts)
        numbered = checkpoint.path.with_suffix(".onnx")
        exported = model is not None and _attempt(numbered, lambda: write_whole(numbered, model))
        if exported and model is not None:
            log.info("Exported %s", numbered)
            exported = _attempt(self.model_path, lambda: write_whole(self.model_path, model))
        _attempt(self._folder.logs, lambda: self._folder.write_status(checkpoint.facts.shared.lessons))
        for path in surplus:
            if exported or path.suffix != ".onnx":
                with suppress(OSError):
                    path.unlink(missing_ok=True)
        if isinstance(learner, SAC) and learner.hyper.save_replay_buffer:
            _attempt(self.shelf.folder, lambda: save_replay(learner, self.shelf.folder))
        return exported

    def _checkpoint(self, path: Path) -> Checkpoint:
        trainer = self._trainer
        trainer.wait_for_update()
        self._saved_at = time.monotonic()
        facts, tensors = self._facts(self._shared()), trainer.learner.tensors()
        tensors |= {f"{SAMPLES}{index}": torch.from_numpy(values) for index, values in enumerate(trainer.samples())}
        if trainer.league is not None:
            facts.league, pool = trainer.league.save()
            tensors |= {LEAGUE + name: value for name, value in pool.items()}
        return Checkpoint(path, facts, tensors)

    def _facts(self, shared: SharedState) -> Facts:
        trainer, actor, returns = self._trainer, self._trainer.learner.actor, self._trainer.stats.recent_returns()
        own, group = returns.mean(0) if len(returns) else (None, 0.0)
        return Facts(
            behavior=trainer.name,
            step=trainer.step,
            created=time.time(),
            trainer_type=trainer.settings.trainer_type,
            network_settings=trainer.settings.network_settings,
            reward_signals=list(trainer.learner.by_name),
            spec=actor.spec,
            readings=list(self._pool.readings(trainer.name)),
            package_version=self._pool.package_version,
            time_scale=self._time_scale,
            scrambled=actor.intake.scrambled,
            mean_return=own,
            mean_group_return=group,
            episodes=len(returns),
            shared=shared,
        )

    def _export(self, facts: Facts) -> bytes | None:
        try:
            return export_actor(self._trainer.learner.actor, facts.model_metadata(), self._trainer.samples())
        except Exception as error:  # Whatever goes wrong in an export, the run is worth more.
            log.warning(
                "Exporting '%s' failed: %s Checkpoints are still saved, and `samesight export` makes a model from one.",
                facts.behavior,
                error,
                exc_info=log.isEnabledFor(logging.DEBUG),
            )
            return None


def _attempt(path: Path, write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError as error:
        _warn_of(error, path)
        return False
    return True


def _warn_of(error: OSError, path: Path) -> None:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT) or "space" in str(error)
    cure = "The disk is full: free some space." if full else "Close any program that has it open, and check the disk."
    log.warning("Cannot write %s: %s. %s Earlier checkpoints are kept.", path, error.strerror or error, cure)
