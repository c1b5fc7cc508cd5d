"""Steps a second with 1, 4 and 16 slow players, on Ray beside local ones: `python -m benchmarks.ray_players`.

Linux only. The script runs itself again inside a network namespace of its own.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.isolation import is_isolated, run_isolated, why_not
from benchmarks.training import PATIENCE_SECONDS, lift_thread_limits
from benchmarks.workload import ROOT, Workload, load_workload

SLEEP_MS = 30
LINE_STEPS = 1024


@dataclass(frozen=True)
class Mark:
    steps: int
    seconds: float
    busy_seconds: float
    """CPU time of the trainer's main thread, which all steps and updates pass through."""


@dataclass(frozen=True)
class Pace:
    steps_per_second: float
    busy_seconds_per_step: float


def plan(players: int, share: float) -> tuple[Workload, int]:
    """Return the workload and its warm-up in steps.

    Several players are timed over whole buffers, so updates count. One player would need a minute to fill a buffer.
    """
    workload = load_workload("limbs").with_player_args("--sleep", str(SLEEP_MS))
    buffer = workload.settings["hyperparameters"]["buffer_size"]
    timed = 4 * LINE_STEPS if players == 1 else buffer * max(1, players // 5)
    warm_up, timed = (LINE_STEPS * max(1, round(steps * share / LINE_STEPS)) for steps in (players * LINE_STEPS, timed))
    return workload.with_settings(summary_freq=LINE_STEPS, max_steps=warm_up + timed), warm_up


def measure(players: int, share: float, on_ray: bool) -> Pace:
    """Time the summary lines after the warm-up, since actors start one after another on a small machine."""
    workload, warm_up = plan(players, share)
    marks, output = [], []
    with tempfile.TemporaryDirectory() as folder:
        workload.write_config(config := Path(folder, "config.yaml"))
        command = [sys.executable, "-m", "samesight", "train", str(config), "--seed=1", "--torch-device=cpu"]
        command += [f"--num-envs={players}", f"--timeout-wait={PATIENCE_SECONDS}", *["--ray-address=local"] * on_ray]
        command += ["--env", str(workload.player), "--env-args", *workload.player_args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=folder, encoding="utf-8", **pipes) as trainer:
            for line in trainer.stdout:
                output.append(line)
                if found := re.search(r"Step: (\d+)\. Time Elapsed", line):
                    main = next(thread for thread in psutil.Process(trainer.pid).threads() if thread.id == trainer.pid)
                    marks.append(Mark(int(found[1]), time.monotonic(), main.user_time + main.system_time))
    marks = [mark for mark in marks if mark.steps >= warm_up]
    if trainer.returncode or len(marks) < 2:
        sys.exit(f"The run with {players} players failed:\n{''.join(output)}")
    first, last = marks[0], marks[-1]
    steps = last.steps - first.steps
    return Pace(steps / (last.seconds - first.seconds), (last.busy_seconds - first.busy_seconds) / steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--share", type=float, default=1, help="shorten the runs, to try the script")
    args = parser.parse_args()
    if not is_isolated():
        again = [sys.executable, "-m", "benchmarks.ray_players", *sys.argv[1:]]
        sys.exit(why_not() or run_isolated(again, cwd=ROOT))
    lift_thread_limits()
    print("| Players | Local, steps/s | Ray, steps/s | Ray / local | Learner's cost per step, local | On Ray |")
    print("|---|---|---|---|---|---|", flush=True)
    for players in args.players:
        local, ray = (measure(players, args.share, on_ray) for on_ray in (False, True))
        cells = [players, *(f"{pace.steps_per_second:,.0f}" for pace in (local, ray))]
        cells.append(f"{ray.steps_per_second / local.steps_per_second:.0%}")
        cells += [f"{pace.busy_seconds_per_step * 1e6:.0f} µs" for pace in (local, ray)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    words = load_workload("limbs").player_args
    agents, cost = int(words[words.index("--agents") + 1]), ray.busy_seconds_per_step
    print(
        f"\nAt {cost * 1e6:.0f} µs a step, one learner takes at most {1 / cost:,.0f} steps a second on Ray: "
        f"{SLEEP_MS / 1000 / (agents * cost):.0f} players with {agents} agents and {SLEEP_MS} ms a step."
    )


if __name__ == "__main__":
    main()
