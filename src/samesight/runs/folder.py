"""The results folder of one run: claiming it, and the files that describe the whole run."""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import torch

from samesight._version import __version__
from samesight.config.load import dump_options
from samesight.config.schema import CheckpointSettings, RunOptions
from samesight.errors import CheckpointError, InputError
from samesight.runs.checkpoint import Facts
from samesight.runs.files import UNFINISHED, file_name, rename, write_whole
from samesight.runs.shelf import Shelf

log = logging.getLogger(__name__)

LOGS, CONFIGURATION, STATUS = "run_logs", "configuration.yaml", "training_status.json"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.logs = path, path / LOGS
        self.moved_to: Path | None = None
        """Where `--force` put the run that was here."""
        self._shelves: dict[str, Shelf] = {}

    def shelf(self, behavior: str) -> Shelf:
        return self._shelf_at(file_name(behavior))

    def shelves(self) -> list[Shelf]:
        return [self._shelf_at(each.name) for each in sorted(self.path.glob("*/")) if each.name != LOGS]

    def model_path(self, behavior: str) -> Path:
        return self.path / f"{file_name(behavior)}.onnx"

    def write_options(self, options: RunOptions) -> None:
        write_whole(self.path / CONFIGURATION, dump_options(options).encode())

    def write_log(self, name: str, content: Mapping[str, Any]) -> None:
        write_whole(self.logs / name, json.dumps(content, indent=4).encode())

    def write_status(self, lessons: Mapping[str, int]) -> None:
        """Write `training_status.json` as ML-Agents does. It only mirrors the checkpoints; nothing resumes from it."""
        status: dict[str, dict[str, Any]] = {name: {"lesson_num": number} for name, number in lessons.items()}
        for shelf in self.shelves():
            if shelf.entries:
                path, facts = next(reversed(shelf.entries.items()))
                entry = status.setdefault(facts.behavior, {})
                entry["checkpoints"] = [_entry(*each) for each in shelf.entries.items()]
                if (model := self.model_path(facts.behavior)).exists():
                    entry["final_checkpoint"] = _entry(path, facts) | {"file_path": str(model)}
                if best := shelf.best():
                    entry["best_checkpoint"] = _entry(best, shelf.entries[best])
                if facts.league is not None:
                    entry["elo"] = facts.league["elo"]
        self.write_log(STATUS, status | {"metadata": versions()})

    def _shelf_at(self, name: str) -> Shelf:
        if name not in self._shelves:
            self._shelves[name] = Shelf(self.path / name)
        return self._shelves[name]


def versions() -> dict[str, str]:
    return {
        "stats_format_version": "0.3.0",
        "mlagents_version": f"samesight {__version__}",
        "torch_version": torch.__version__,
    }


@contextmanager
def claim(settings: CheckpointSettings) -> Iterator[RunFolder]:
    """Hold a run's folder against other trainers. Inference changes no results, so it needs no hold."""
    folder = RunFolder(Path(settings.results_dir, settings.run_id))
    if settings.resume and not folder.path.is_dir():
        raise CheckpointError(
            f"There is no run to resume at {folder.path}. Check --run-id and --results-dir, or leave out --resume."
        )
    if settings.inference:
        yield folder
        return
    # The lock lies beside the folder, which Windows could not move aside with an open file in it.
    lock = filelock.FileLock(folder.path.with_name(f".{folder.path.name}.lock"), timeout=0)
    try:
        try:
            folder.path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            _prepare(folder, settings)
        except filelock.Timeout:
            raise InputError(
                f"Another trainer is writing to {folder.path}. Stop it, or use another --run-id."
            ) from None
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot write to {folder.path}: {error}. Check --results-dir and --run-id.") from None
        yield folder
    finally:
        lock.release()


def _prepare(folder: RunFolder, settings: CheckpointSettings) -> None:
    path = folder.path
    if path.exists() and not settings.resume and not _never_trained(path):
        if not settings.force:
            raise InputError(
                f"A run already exists at {path}. Use --resume to continue it, --force to move it aside and start "
                "again, or another --run-id."
            )
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (f"{path.name}-replaced-{stamp}{f'-{number}' if number else ''}" for number in count())
        folder.moved_to = next(path.with_name(name) for name in names if not path.with_name(name).exists())
        rename(path, folder.moved_to)
        log.warning("The earlier run was moved to %s.", folder.moved_to)
    folder.logs.mkdir(parents=True, exist_ok=True)
    for leftover in [*path.glob(f"*{UNFINISHED}"), *path.glob(f"*/*{UNFINISHED}")]:
        with suppress(OSError):
            leftover.unlink()


def _never_trained(path: Path) -> bool:
    """A start whose game never connected leaves only logs, and trying again should need no flag."""
    return (path / LOGS).is_dir() and {each.name for each in path.iterdir()} <= {LOGS, CONFIGURATION}


def _entry(path: Path, facts: Facts) -> dict[str, Any]:
    return {
        "steps": facts.step,
        "file_path": str(path.with_suffix(".onnx")),
        "reward": facts.mean_return,
        "creation_time": facts.created,
        "auxillary_file_paths": [str(path)],  # ML-Agents' spelling
    }
