"""Save one behavior: checkpoints by step and by the clock, and a checked model with each."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from samesight.atomic_write import cannot_write, write_whole
from samesight.errors import ExportError
from samesight.export.actor import export_actor
from samesight.networks.actor import Actor
from samesight.observations.profile import InputProfile
from samesight.players.types import Pool
from samesight.results.checkpoint import LEAGUE, SAMPLES, Checkpoint, CheckpointMetadata, SharedState
from samesight.results.difficulty_levels import LevelModels
from samesight.results.replay_file import save_replay
from samesight.results.run_folder import CONFIGURATION, STATUS, RunFolder
from samesight.training.trainer import Trainer

logger = logging.getLogger(__name__)

RECOVERY_SECONDS = 300


class Checkpointer:
    """Once training has begun, no failure here ends it. `save` says whether it worked, and the next one tries again."""

    def __init__(
        self,
        trainer: Trainer,
        folder: RunFolder,
        pool: Pool,
        time_scale: float,
        shared: Callable[[], SharedState],
        profiles: Callable[[], list[InputProfile | None]] = list,
    ) -> None:
        self._trainer, self._folder, self._pool = trainer, folder, pool
        self._time_scale, self._shared, self._profiles = time_scale, shared, profiles
        self.directory, self.model_path = folder.directory(trainer.name), folder.model_path(trainer.name)
        self._saved_step, self._saved_at = trainer.step, time.monotonic()
        self.exported_step: int | None = None
        """The step of the last checkpoint whose model was written."""
        self._resumed = self.directory.entries.get(self.directory.path_for(trainer.step))
        self.resumed_profiles = self._resumed.profiles if self._resumed else []
        self._levels = LevelModels(self.directory.folder, trainer.step)
        if self._resumed is not None and (mean := self._resumed.mean_return) is not None:
            trainer.stats.recall_returns(mean, self._resumed.mean_group_return, self._resumed.episodes)

    def try_export(self) -> None:
        """Stop now if the run could never give a model. After a resume, also write the model that a kill cut off."""
        metadata = self._metadata(self._shared())
        try:
            model = self._export(self._trainer.algorithm.actor, metadata)
        except (OSError, MemoryError) as error:  # These may pass.
            _warn_of_export(error, metadata.behavior)
            return
        except Exception as error:
            raise ExportError(
                f"Training was not started, because no model of '{metadata.behavior}' could be exported at its end: "
                f"{_cause(error)}. Change the sensor or setting that this names, or report it as a bug."
            ) from error
        if self._resumed is not None:
            self._publish(model, metadata)
        elif self._trainer.settings.is_auto:
            _attempt(self._folder.path / CONFIGURATION, self._folder.write_options)

    def save_if_due(self) -> bool:
        """Return whether anything was due."""
        trainer, interval = self._trainer, self._trainer.settings.checkpoint_interval
        if trainer.step // interval > self._saved_step // interval and not trainer.finished:
            self.save()
        elif time.monotonic() - self._saved_at > RECOVERY_SECONDS:
            if _is_finite(checkpoint := self._checkpoint(self.directory.recovery)):
                _attempt(checkpoint.path, checkpoint.write)
        elif trainer.step >= self._levels.due_at and trainer.updated and not trainer.finished:
            _attempt(self.directory.folder, self._offer_level)
        else:
            return False
        return True

    def save(self) -> bool:
        """Write a numbered checkpoint and its model. Older ones are deleted only once the new one is complete."""
        trainer = self._trainer
        checkpoint = self._checkpoint(self.directory.path_for(trainer.step))
        self._saved_step = trainer.step
        if not _is_finite(checkpoint):
            return False
        try:
            surplus = self.directory.add(checkpoint, trainer.settings.keep_checkpoints)
        except OSError as error:
            _warn_of(error, checkpoint.path)
            return False
        _attempt(self._folder.path / CONFIGURATION, self._folder.write_options)
        model = self._export_or_warn(trainer.algorithm.actor, checkpoint.metadata)
        if exported := self._publish(model, checkpoint.metadata):
            self.exported_step = trainer.step
            logger.info("Exported %s", checkpoint.path.with_suffix(".onnx"))
        for path in surplus:
            if exported or path.suffix != ".onnx":
                with suppress(OSError):
                    path.unlink(missing_ok=True)
        _attempt(self.directory.folder, partial(save_replay, trainer.algorithm, self.directory.folder))
        return exported

    def _offer_level(self) -> None:
        """Export the policy that earned the score. A running update leaves it alone, so the game need not wait."""
        trainer, metadata = self._trainer, self._metadata(SharedState())
        # Under self-play, returns and ELO depend on who the opponents are. Skill grows roughly with the log of steps.
        score = metadata.total_return if trainer.opponent_pool is None else math.log(trainer.step)
        self._levels.offer(trainer.step, score, partial(self._export_or_warn, trainer.acting_actor, metadata))

    def _publish(self, model: bytes | None, metadata: CheckpointMetadata) -> bool:
        """Write a checkpoint's model beside it and as the run's own, then the status. Return whether the models are."""
        paths = [self.directory.path_for(metadata.step).with_suffix(".onnx"), self.model_path]
        written = [model is not None and _attempt(path, partial(write_whole, path, model)) for path in paths]
        _attempt(self._folder.logs / STATUS, partial(self._folder.write_status, metadata.shared.lessons))
        return all(written)

    def _checkpoint(self, path: Path) -> Checkpoint:
        trainer = self._trainer
        trainer.wait_for_weights()
        self._saved_at = time.monotonic()
        metadata, tensors = self._metadata(self._shared()), trainer.algorithm.tensors()
        tensors |= {f"{SAMPLES}{index}": torch.from_numpy(values) for index, values in enumerate(trainer.samples())}
        if trainer.opponent_pool is not None:
            metadata.league, pool = trainer.opponent_pool.save()
            tensors |= {LEAGUE + name: value for name, value in pool.items()}
        return Checkpoint(path, metadata, tensors)

    def _metadata(self, shared: SharedState) -> CheckpointMetadata:
        trainer, actor, returns = self._trainer, self._trainer.algorithm.actor, self._trainer.stats.recent_returns()
        if trainer.model_step is not None:  # The newest episodes were played by other weights.
            returns = returns[:0]
        own, group = returns.mean(0) if len(returns) else (None, 0.0)
        return CheckpointMetadata(
            behavior=trainer.name,
            step=trainer.step,
            created=time.time(),
            trainer_type=trainer.settings.trainer_type,
            network_settings=trainer.settings.network_settings,
            reward_signals=list(trainer.algorithm.reward_signals),
            spec=actor.spec,
            image_formats=list(self._pool.image_formats(trainer.name)),
            package_version=self._pool.package_version,
            time_scale=self._time_scale,
            scrambled=actor.intake.scrambled,
            mean_return=own,
            mean_group_return=group,
            episodes=len(returns),
            shared=shared,
            profiles=self._profiles(),
            engine=self._pool.engine,
            chosen_settings=trainer.settings.model_dump(mode="json") if trainer.settings.is_auto else None,
        )

    def _export(self, actor: Actor, metadata: CheckpointMetadata) -> bytes:
        return export_actor(actor, metadata.model_metadata(), self._trainer.samples())

    def _export_or_warn(self, actor: Actor, metadata: CheckpointMetadata) -> bytes | None:
        try:
            return self._export(actor, metadata)
        except Exception as error:  # Whatever goes wrong in an export, the run is worth more.
            _warn_of_export(error, metadata.behavior)
            return None


def _warn_of_export(error: Exception, behavior: str) -> None:
    logger.warning(
        "Exporting '%s' failed: %s. Checkpoints are still saved, and `samesight export` makes a model of one.",
        behavior,
        _cause(error),
        exc_info=logger.isEnabledFor(logging.DEBUG),
    )


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__


def _is_finite(checkpoint: Checkpoint) -> bool:
    broken = next((name for name, value in checkpoint.tensors.items() if not value.isfinite().all()), None)
    if broken is not None:
        logger.warning(
            "'%s' was not saved at step %d, because %s holds NaN or infinity. Earlier checkpoints are kept: lower "
            "learning_rate, and --resume.",
            checkpoint.metadata.behavior,
            checkpoint.metadata.step,
            broken,
        )
    return broken is None


def _attempt(path: Path, write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError as error:
        _warn_of(error, path)
        return False
    return True


def _warn_of(error: OSError, path: Path) -> None:
    logger.warning("%s Earlier checkpoints are kept.", cannot_write(path, error))
