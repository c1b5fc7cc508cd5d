"""How Samesight's cost grows with the agents and the buffer, and its memory over a million short episodes."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from typing import Any

from benchmarks.churn_player import EPISODE_STEPS
from benchmarks.report import add_names, hardware, make_parser, markdown_table, progress, save_json
from benchmarks.trainers import OURS
from benchmarks.training import Run, RunFailed, lift_thread_limits, train
from benchmarks.workload import HERE, Workload, load_workload

EPISODES = 1_000_000
STRETCHES = 5


def tenfold_pairs() -> dict[str, tuple[Workload, Workload]]:
    # Long enough that the large buffer fills twice, so that every run trains on nearly all of its steps.
    ppo = load_workload("crowd").with_settings(max_steps=420_000).with_player_args("--agents", "50")
    sac = load_workload("sac").with_settings(max_steps=100_000)
    return {
        "PPO, 50 to 500 agents": (ppo, ppo.with_player_args("--agents", "500")),
        "PPO, buffer of 20,480 to 204,800": (ppo, ppo.with_settings(buffer_size=204_800)),
        "SAC, buffer of 5,000 to 50,000": (sac.with_settings(buffer_size=5000), sac.with_settings(buffer_size=50_000)),
    }


def churn_workload() -> Workload:
    crowd = load_workload("crowd").with_settings(max_steps=EPISODES * EPISODE_STEPS)
    return replace(crowd, name="churn", player=HERE / "churn_player.py")


def measure_cost(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    costs = {}
    for number, (title, pair) in enumerate(tenfold_pairs().items()):
        progress(title)
        base, tenfold = (
            train(OURS, workload.scaled(args.scale), args.out / f"cost-{number}-{size}", base_port=args.base_port)
            for size, workload in zip(("base", "tenfold"), pair, strict=True)
        )
        costs[title] = {"base": 1e6 / base.steps_per_second, "tenfold": 1e6 / tenfold.steps_per_second}
    rows = [
        [title, f"{cost['base']:.1f}", f"{cost['tenfold']:.1f}", f"{cost['tenfold'] / cost['base']:.2f}x"]
        for title, cost in costs.items()
    ]
    table = markdown_table(["Growth", "Before, µs a step", "After, µs a step", "Cost"], rows)
    return {"microseconds_per_step": costs}, table


def stretch_peaks(run: Run) -> list[float | None]:
    """The highest memory in each equal stretch of time from the first step to the exit; None if it has no sample."""
    length = (run.ended - run.started) / STRETCHES
    return [
        max((megabytes for when, megabytes in run.memory if (when - run.started) // length == stretch), default=None)
        for stretch in range(STRETCHES)
    ]


def measure_memory(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    progress("Short episodes with fresh agent ids")
    run = train(OURS, churn_workload().scaled(args.scale), args.out / "churn", base_port=args.base_port)
    episodes, peaks = run.steps // EPISODE_STEPS, stretch_peaks(run)
    head = ["Episodes", *(f"Peak MB, part {part + 1} of {STRETCHES}" for part in range(STRETCHES))]
    table = markdown_table(head, [[f"{episodes:,}", *("-" if peak is None else f"{peak:,.1f}" for peak in peaks)]])
    timeline = [(when - run.started, megabytes) for when, megabytes in run.memory]
    return {"episodes": episodes, "peak_megabytes": peaks, "seconds_and_megabytes": timeline}, table


def main() -> None:
    parts = {"cost": measure_cost, "memory": measure_memory}
    parser = make_parser("growth", __doc__, base_port=6500)
    add_names(parser, "PART", parts, parts)
    parser.add_argument("--scale", type=float, default=1.0, metavar="SHARE", help="run this share of the steps")
    args = parser.parse_args()
    lift_thread_limits()
    results = {"hardware": hardware(), "scale": args.scale}
    for name in args.names:
        try:
            results[name], table = parts[name](args)
        except RunFailed as error:
            sys.exit(str(error))
        save_json(args.out / "growth.json", results)
        print(table, end="\n\n", flush=True)
    print(f"{results['hardware']}. {args.scale:.0%} of each workload's steps.")
    progress(f"Saved in {args.out}")


if __name__ == "__main__":
    main()
