"""Send each behavior's summaries to the console, TensorBoard and the caller."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from samesight.runs.board import Board
from samesight.runs.progress import ProgressBars
from samesight.runs.stats import GROUP_REWARD, summary_line
from samesight.runs.timing import Timing
from samesight.runs.trainer import Trainer

log = logging.getLogger(__name__)

StatsCallback = Callable[[str, int, dict[str, float]], object]


class Reporting:
    def __init__(self, timing: Timing, on_stats: StatsCallback | None) -> None:
        self._timing, self._on_stats, self._began = timing, on_stats, time.monotonic()
        self._bars = ProgressBars() if sys.stdout is not None and sys.stdout.isatty() else None
        self._boards: dict[str, Board] = {}
        self._summarised: dict[str, int] = {}
        self._told_of_groups: set[str] = set()

    def add(self, trainer: Trainer, folder: Path) -> None:
        self._summarised[trainer.name] = trainer.step
        settings = trainer.settings.model_dump(mode="json", exclude_none=True)
        log.debug("Settings of %s: %s", trainer.name, json.dumps(settings))
        if not trainer.inference:
            self._boards[trainer.name] = Board(folder, trainer.step, json.dumps(settings, indent=2))

    def report(self, trainers: Iterable[Trainer], lessons: Mapping[str, int]) -> None:
        for trainer in trainers:
            step = trainer.step - trainer.step % trainer.settings.summary_freq
            if step > self._summarised[trainer.name]:
                self._summarised[trainer.name] = step
                self._summarise(trainer, step, lessons)
        if self._bars is not None:
            self._bars.show(trainers)

    def close(self, trainers: Iterable[Trainer]) -> None:
        if self._bars is not None:
            self._bars.show(trainers, now=True)
            self._bars.close()

    def _summarise(self, trainer: Trainer, step: int, lessons: Mapping[str, int]) -> None:
        summary = trainer.stats.summarise(trainer.name, step)
        summary.scalars.update({f"Environment/Lesson Number/{name}": number for name, number in lessons.items()})
        level = logging.INFO if self._bars is None else logging.DEBUG
        log.log(level, "%s", summary_line(summary, time.monotonic() - self._began, not trainer.inference))
        if (
            GROUP_REWARD in summary.scalars
            and not trainer.learner.uses_groups
            and trainer.name not in self._told_of_groups
        ):
            self._told_of_groups.add(trainer.name)
            log.warning(
                "%s gets group rewards, which are added to its own. `trainer_type: poca` is made for them.",
                trainer.name,
            )
        if trainer.name in self._boards:
            self._boards[trainer.name].write(summary)
        self._timing.note(summary)
        if self._on_stats is not None:
            self._on_stats(trainer.name, step, dict(summary.scalars))
