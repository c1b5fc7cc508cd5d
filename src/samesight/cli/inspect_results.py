"""What `inspect` says of a results folder, or of one run in it."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from samesight.cli.tables import table
from samesight.config.load import load_options, options_as_dict
from samesight.errors import CheckpointError, ConfigError
from samesight.runs.describe import describe_run

Facts = dict[str, Any]

_CONFIG = "configuration.yaml"

logger = logging.getLogger(__name__)


def describe_results(path: Path) -> Facts:
    try:
        folders = [path] if _is_run(path) else sorted(filter(_is_run, path.iterdir()))
    except OSError as error:
        raise CheckpointError(f"Cannot read the folder {path}: {error.strerror}.") from error
    if not folders:
        raise CheckpointError(f"{path} holds no training run. Give the results folder, a run inside it, or one file.")
    runs, settings = [], {}
    for folder in folders:
        try:
            runs.append(describe_run(folder))
            if len(folders) > 1 and (folder / _CONFIG).is_file():
                settings[folder.name] = dict(_flattened(options_as_dict(load_options(folder / _CONFIG, quiet=True))))
        except (CheckpointError, ConfigError) as error:
            if len(folders) == 1:
                raise
            logger.warning("%s", error)  # One damaged run should not hide the others.
    return {"kind": "results", "runs": runs, "config_differences": _differences(settings)}


def results_lines(facts: Facts) -> list[str]:
    behaviors = [(run["run_id"], name, each) for run in facts["runs"] for name, each in run["behaviors"].items()]
    rows = [(run, name, *_progress(each)) for run, name, each in behaviors]
    rows += [(run["run_id"], None, None, 0, None, None, None) for run in facts["runs"] if not run["behaviors"]]
    lines = table([("Run", "Behavior", "Steps", "Checkpoints", "Last return", "Best return", "Model"), *rows])
    if len(facts["runs"]) == 1:
        saved = [(name, c["step"], c["reward"], c["model"]) for _, name, each in behaviors for c in each["checkpoints"]]
        lines += ["", *table([("Behavior", "Step", "Return", "Model"), *saved])]
    if differences := facts["config_differences"]:
        runs = list(next(iter(differences.values())))
        values = [
            (key, *(None if value is None else str(value) for value in by_run.values()))
            for key, by_run in differences.items()
        ]
        lines += ["", *table([("Settings that differ", *runs), *values])]
    return lines


def _is_run(folder: Path) -> bool:
    return (folder / "run_logs").is_dir() or (folder / _CONFIG).is_file()


def _progress(behavior: Facts) -> Sequence[object]:
    rewards = [each["reward"] for each in behavior["checkpoints"] if each["reward"] is not None]
    last = rewards[-1] if rewards else None
    return behavior["step"], len(behavior["checkpoints"]), last, max(rewards, default=None), behavior["model"]


def _flattened(settings: Facts, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif f"{prefix}{key}" != "checkpoint_settings.run_id":
            yield f"{prefix}{key}", value


def _differences(settings: dict[str, Facts]) -> dict[str, Facts]:
    """Runs of different behaviors share few keys, so a key counts only if the runs that have it disagree."""
    differences = {}
    for key in dict.fromkeys(key for each in settings.values() for key in each):
        section = ".".join(key.split(".")[:2]) + "."
        peers = [
            each
            for each in settings.values()
            if not key.startswith("behaviors.") or any(k.startswith(section) for k in each)
        ]
        if any(each.get(key) != peers[0].get(key) for each in peers):
            differences[key] = {run: each.get(key) for run, each in settings.items()}
    return differences
