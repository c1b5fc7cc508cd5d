"""Where a behavior's weights come from: nowhere, the run's own checkpoint, or another run's."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from samesight.config.schema import RunOptions
from samesight.errors import CheckpointError
from samesight.learning.learner import Learner
from samesight.runs.checkpoint import LEAGUE, SAMPLES, SUFFIX, Checkpoint, SharedState, read_checkpoint
from samesight.runs.files import file_name
from samesight.runs.folder import RunFolder
from samesight.runs.shelf import Shelf
from samesight.specs import BehaviorSpec

log = logging.getLogger(__name__)

SHOWN_DIFFERENCES = 4


class Start(NamedTuple):
    checkpoint: Checkpoint
    resumed: bool
    """A resumed behavior takes everything. An initialised one starts at step 0, and only its policy must fit."""


class Starts:
    """Finds all starting points before the game runs, so that a wrong path is reported at once."""

    def __init__(self, options: RunOptions, folder: RunFolder) -> None:
        self._options, self._folder, settings = options, folder, options.checkpoint_settings
        self._source = self._after_force(Path(settings.results_dir, settings.initialize_from or ""))
        self.by_behavior: dict[str, Start] = {}
        self.shared = SharedState()
        if settings.resume:
            found = [each for shelf in folder.shelves() if (each := shelf.newest(set_aside=not settings.inference))]
            self.by_behavior = {each.facts.behavior: Start(each, True) for each in found}
            self.shared = max((each.facts.shared for each in found), key=lambda each: each.serial, default=self.shared)
        elif settings.initialize_from:
            found = [each for shelf in RunFolder(self._source).shelves() if (each := shelf.newest())]
            if not found:
                raise CheckpointError(
                    f"There is no checkpoint to initialize from in {self._source}. --initialize-from takes the "
                    "run id of an earlier run in the same results folder."
                )
            self.by_behavior = {each.facts.behavior: Start(each, False) for each in found}
        for behavior in options.behaviors:
            self._follow_init_path(behavior)

    def take(self, behavior: str) -> Start | None:
        settings = self._options.checkpoint_settings
        if behavior not in self._options.behaviors:
            self._follow_init_path(behavior)
        if start := self.by_behavior.pop(behavior, None):
            return start
        if settings.initialize_from:
            raise CheckpointError(
                f"{self._source} has no checkpoint of the behavior '{behavior}': there is none in "
                f"{self._source / file_name(behavior)}. Give the behavior its earlier name, or an init_path."
            )
        if settings.resume or settings.inference:
            log.warning("%s has no checkpoint of '%s', so it starts with random weights.", self._folder.path, behavior)
        return None

    def _follow_init_path(self, behavior: str) -> None:
        given, start = self._options.settings_for(behavior).init_path, self.by_behavior.get(behavior)
        if given is None or (start and start.resumed):
            return
        path = Path(given)
        if self._options.checkpoint_settings.initialize_from and len(path.parts) == 1:
            path = self._source / file_name(behavior) / path
        self.by_behavior[behavior] = Start(open_checkpoint(self._after_force(path)), False)

    def _after_force(self, path: Path) -> Path:
        """A run may start from the very run that it has just moved aside."""
        old, moved_to = self._folder.path.resolve(), self._folder.moved_to
        return moved_to / path.resolve().relative_to(old) if moved_to and path.resolve().is_relative_to(old) else path


def open_checkpoint(path: Path) -> Checkpoint:
    """Open a checkpoint file, or the newest in a behavior's folder. An older config's `.pt` name works too."""
    if not path.exists() and path.suffix == ".pt":
        ours = path.parent if path.stem == "checkpoint" else path.with_suffix(SUFFIX)
        path = ours if ours.exists() else path
    if path.is_file():
        return read_checkpoint(path)
    if checkpoint := Shelf(path).newest():
        return checkpoint
    raise CheckpointError(f"There is no checkpoint at {path}. Name a checkpoint file, or a behavior's results folder.")


def restore(learner: Learner, start: Start) -> None:
    """Load a checkpoint, or stop and say what differs."""
    facts, live = start.checkpoint.facts, learner.tensors()
    saved = {name: each for name, each in start.checkpoint.tensors.items() if not name.startswith((LEAGUE, SAMPLES))}
    same_heads = facts.reward_signals == list(learner.by_name)
    unfit = {name for name, value in live.items() if name not in saved or saved[name].shape != value.shape}
    unfit |= {name for name in live if "heads." in name and not same_heads}
    # Cloning may be added to a run or taken out of it: it has no weights, only an optimiser.
    required = tuple(
        {name.split(".")[0] + "." for name in [*live, *saved]} - {"optimizers."} if start.resumed else ["actor."]
    )
    problems = list(_spec_differences(facts.spec, learner.actor.spec))
    if start.resumed and facts.trainer_type != learner.settings.trainer_type:
        problems.append(
            f"it was trained with {facts.trainer_type}, and the config says {learner.settings.trainer_type}"
        )
    if start.resumed and not same_heads:
        problems.append(f"its reward signals are {facts.reward_signals}, and the config's {list(learner.by_name)}")
    wrong = sorted(name for name in unfit | (saved.keys() - live.keys()) if name.startswith(required))
    if wrong and not problems:
        problems += [*_setting_differences(start.checkpoint, learner), *_tensor_differences(wrong, saved, live)]
    if problems:
        raise CheckpointError(
            f"The checkpoint {start.checkpoint.path} does not fit the behavior '{facts.behavior}': "
            f"{'; '.join(problems)}. Restore the earlier sensors and settings, or start again with another --run-id"
            f"{' (with --initialize-from, only the policy has to fit)' if start.resumed else ''}."
        )
    # Adam corrects its moments by its step count, so an optimiser is taken whole or not at all.
    fresh = {".".join(name.split(".")[:2]) + "." for name in unfit}
    with torch.no_grad():
        for name, value in live.items():
            if not name.startswith(tuple(fresh)) and name not in unfit:
                value.copy_(saved[name])
    learner.actor.intake.scrambled = list(facts.scrambled)
    if fresh:
        log.info(
            "These parts are not in the checkpoint, and start afresh: %s.",
            ", ".join(sorted(each[:-1] for each in fresh)),
        )


def _spec_differences(saved: BehaviorSpec, live: BehaviorSpec) -> Iterator[str]:
    before, now = saved.observation_specs, live.observation_specs
    if len(before) != len(now):
        listed = ([f"{each.name} {each.shape}".strip() for each in sensors] for sensors in (before, now))
        yield "it has the sensors {}, and the game {}".format(*listed)
    else:
        for then, sensor in zip(before, now, strict=True):
            if then.shape != sensor.shape:
                yield f"sensor '{sensor.name}' was {then.shape} and is now {sensor.shape}"
    if saved.action_spec != live.action_spec:
        sizes = [f"{size} continuous with branches {list(branches)}" for size, branches in (saved[1], live[1])]
        yield f"its actions are {sizes[0]}, and the game's {sizes[1]}"


def _setting_differences(checkpoint: Checkpoint, learner: Learner) -> Iterator[str]:
    now = learner.settings.network_settings.model_dump(exclude={"deterministic"})
    for key, then in checkpoint.facts.network_settings.model_dump(exclude={"deterministic"}).items():
        if then != now[key]:
            yield f"network_settings.{key} was {then} and is now {now[key]}"


def _tensor_differences(names: list[str], saved: Mapping[str, Tensor], live: Mapping[str, Tensor]) -> Iterator[str]:
    for name in names[:SHOWN_DIFFERENCES]:
        then, now = (tuple(each[name].shape) if name in each else "absent" for each in (saved, live))
        yield f"{name} was {then} and is now {now}"
    if len(names) > SHOWN_DIFFERENCES:
        yield f"{len(names) - SHOWN_DIFFERENCES} more weights differ"
