"""A workload: a trainer's config whose first line gives the stand-in player and its arguments."""

from __future__ import annotations

import copy
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
WORKLOADS = {path.stem: path for path in sorted((HERE / "workloads").glob("*.yaml"))}


@dataclass(frozen=True)
class Workload:
    name: str
    player: Path
    player_args: tuple[str, ...]
    behavior: str
    settings: dict[str, Any]
    players: int = 1

    @property
    def max_steps(self) -> int:
        return int(self.settings["max_steps"])

    def with_settings(self, **changes: int) -> Workload:
        """Change keys that the config already has, at its top or under `hyperparameters`."""
        settings = copy.deepcopy(self.settings)
        for key, value in changes.items():
            section = settings if key in settings else settings["hyperparameters"]
            if key not in section:
                raise KeyError(f"Workload '{self.name}' does not set {key}.")
            section[key] = value
        return replace(self, settings=settings)

    def with_player_args(self, *args: str) -> Workload:
        """Append arguments. The player takes the last of a repeated flag."""
        return replace(self, player_args=(*self.player_args, *args))

    def scaled(self, share: float) -> Workload:
        return self.with_settings(max_steps=round(self.max_steps * share))

    def write_config(self, path: Path) -> None:
        YAML(typ="safe").dump({"behaviors": {self.behavior: self.settings}}, path)


def load_workload(name: str) -> Workload:
    text = WORKLOADS[name].read_text(encoding="utf-8")
    program, *args = shlex.split(text.splitlines()[0].removeprefix("#"))
    ((behavior, settings),) = YAML(typ="safe").load(text)["behaviors"].items()
    folder = ROOT / "tools" if program == "player.py" else HERE
    return Workload(name, folder / program, tuple(args), behavior, settings)
