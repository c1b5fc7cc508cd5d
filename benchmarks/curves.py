"""Return against steps for PPO, SAC, POCA and LSTM, over several seeds. Runs that the output folder has are skipped."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.report import add_names, make_parser, markdown_table, progress, save_json
from benchmarks.trainers import SIDES, add_trainer_arguments, trainer_commands
from benchmarks.training import RunFailed, train
from benchmarks.workload import ROOT, Workload, load_workload

TITLES = {"ball": "PPO (ball)", "sac": "SAC (ball)", "poca": "POCA (meet)", "cue": "LSTM (cue)"}
POINTS = 15

Curves = dict[str, dict[str, np.ndarray]]  # workload -> side -> returns [seeds, POINTS]


def curve_workload(name: str) -> Workload:
    workload = load_workload(name)
    return workload.with_settings(summary_freq=workload.max_steps // POINTS)


def summary_steps(workload: Workload) -> np.ndarray:
    return np.arange(1, POINTS + 1) * workload.settings["summary_freq"]


def read_events(workload: Workload, results: Path) -> list[tuple[int, float]]:
    grouped = workload.settings["trainer_type"] == "poca"
    tag = "Environment/Group Cumulative Reward" if grouped else "Environment/Cumulative Reward"
    events = EventAccumulator(str(results / workload.behavior)).Reload()
    if tag not in events.Tags()["scalars"]:
        raise RunFailed(f"{workload.name}: the TensorBoard events in {results} have no '{tag}'.")
    return [(event.step, event.value) for event in events.Scalars(tag)]


def curve_path(out: Path, workload: Workload, side: str, seed: int) -> Path:
    return out / f"{workload.name}-{side}-{seed}.json"


def recipe(workload: Workload) -> dict[str, Any]:
    return {"player_args": list(workload.player_args), "settings": workload.settings}


def kept_curve(path: Path, workload: Workload) -> np.ndarray | None:
    """The returns at the summary steps, unless the run is missing or the workload has changed since."""
    kept = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    if kept.get("recipe") != recipe(workload):
        return None
    steps, returns = np.transpose(kept["points"])
    return np.interp(summary_steps(workload), steps, returns)


def run_missing(args: argparse.Namespace) -> None:
    commands = trainer_commands(args)
    for seed in range(1, args.seeds + 1):
        for workload in map(curve_workload, args.names):
            for side, command in commands.items():
                path = curve_path(args.out, workload, side, seed)
                if kept_curve(path, workload) is None:
                    progress(f"{workload.name}, {SIDES[side]}, seed {seed}")
                    run = train(command, workload, path.with_suffix(""), base_port=args.base_port, seed=seed)
                    save_json(path, {"recipe": recipe(workload), "points": read_events(workload, run.results)})


def kept_curves(out: Path, seeds: int) -> Curves:
    curves: Curves = {}
    for workload in map(curve_workload, TITLES):
        for side in SIDES:
            kept = [kept_curve(curve_path(out, workload, side, seed), workload) for seed in range(1, seeds + 1)]
            if found := [curve for curve in kept if curve is not None]:
                curves.setdefault(workload.name, {})[side] = np.stack(found)
    return curves


def mean_and_spread(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}" if len(values) > 1 else f"{values[0]:.3f}"


def curves_table(curves: Curves) -> str:
    rows = [
        [TITLES[name], SIDES[side], str(len(runs)), mean_and_spread(runs.mean(1)), mean_and_spread(runs[:, -1])]
        for name, sides in curves.items()
        for side, runs in sides.items()
    ]
    return markdown_table(["Workload", "Trainer", "Seeds", "Mean return over the curve", "Final return"], rows)


def draw(curves: Curves, picture: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    styles = {"peer": ("tab:orange", "--"), "ours": ("tab:blue", "-")}
    figure = Figure(figsize=(9, 6), layout="constrained")
    figure.suptitle("Return in training: the mean of the seeds, shaded from the lowest to the highest")
    for axes, (name, title) in zip(figure.subplots(2, 2).flat, TITLES.items(), strict=True):
        steps = summary_steps(curve_workload(name))
        axes.set(title=title, xlabel="Agent steps", ylabel="Return", xlim=(0, steps[-1]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        for side, runs in curves.get(name, {}).items():
            color, line = styles[side]
            axes.plot(steps, runs.mean(0), line, color=color, label=SIDES[side])
            axes.fill_between(steps, runs.min(0), runs.max(0), color=color, alpha=0.2, linewidth=0)
            axes.legend()
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = make_parser("curves", __doc__, base_port=6300)
    add_names(parser, "WORKLOAD", TITLES, TITLES)
    add_trainer_arguments(parser)
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="run seeds 1 to N (default: %(default)s)")
    parser.add_argument("--no-runs", action="store_true", help="only print and draw the curves that are kept")
    parser.add_argument("--picture", type=Path, default=ROOT / "docs" / "curves.png", help="default: %(default)s")
    args = parser.parse_args()
    try:
        if not args.no_runs:
            run_missing(args)
    except RunFailed as error:
        sys.exit(str(error))
    curves = kept_curves(args.out, args.seeds)
    print(curves_table(curves))
    print("\n± is the standard deviation across seeds.")
    try:
        draw(curves, args.picture)
    except ModuleNotFoundError:
        sys.exit('The picture needs matplotlib: pip install -e ".[bench]", then run this again. The runs are kept.')
    progress(f"Drew {args.picture}")


if __name__ == "__main__":
    main()
