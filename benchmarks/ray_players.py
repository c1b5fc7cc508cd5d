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
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

import psutil

from benchmarks.isolation import is_isolated, run_isolated, why_not
from benchmarks.report import progress
from benchmarks.training import PATIENCE_SECONDS, lift_thread_limits
from benchmarks.workload import ROOT, Workload, load_workload

SLEEP_MS = 30
LINE_STEPS = 1024
HORIZON = 10  # Steps are counted when their trajectory closes, so few must be open.
LOADING_SECONDS = 3
MOST_STEPS = 400_000  # A run is stopped once it has been timed.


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


def timed_steps(workload: Workload, players: int, share: float) -> int:
    """Several players are timed over whole buffers, so updates count. One would need a minute to fill a buffer."""
    buffer = workload.settings["hyperparameters"]["buffer_size"]
    steps = 4 * LINE_STEPS if players == 1 else buffer * max(1, players // 5)
    return LINE_STEPS * max(1, round(steps * share / LINE_STEPS))


def running_players() -> int:
    """The namespace shows only our own processes."""
    return sum("--mlagents-port" in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))


def time_lines(trainer: subprocess.Popen[str], players: int, steps: int) -> Pace:
    """Time the summary lines once every player has loaded, since actors start one after another on a small machine."""
    output, first, launched = [], None, None
    for line in trainer.stdout:
        output.append(line)
        if not (found := re.search(r"Step: (\d+)\. Time Elapsed", line)):
            continue
        main = next(thread for thread in psutil.Process(trainer.pid).threads() if thread.id == trainer.pid)
        mark = Mark(int(found[1]), time.monotonic(), main.user_time + main.system_time)
        if launched is None:
            launched = mark.seconds if running_players() >= players else None
        elif first is None:
            first = mark if mark.seconds > launched + LOADING_SECONDS else None
        elif (taken := mark.steps - first.steps) >= steps:
            return Pace(taken / (mark.seconds - first.seconds), (mark.busy_seconds - first.busy_seconds) / taken)
    sys.exit(f"The run with {players} players failed:\n{''.join(output)}")


def measure(players: int, share: float, on_ray: bool) -> Pace:
    workload = load_workload("limbs").with_player_args("--sleep", str(SLEEP_MS))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        workload.with_settings(summary_freq=LINE_STEPS, max_steps=MOST_STEPS, time_horizon=HORIZON).write_config(config)
        command = [sys.executable, "-m", "samesight", "train", str(config), "--seed=1", "--torch-device=cpu"]
        command += [f"--num-envs={players}", f"--timeout-wait={PATIENCE_SECONDS}", *["--ray-address=local"] * on_ray]
        command += ["--env", str(workload.player), "--env-args", *workload.player_args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=folder, encoding="utf-8", **pipes) as trainer:
            try:
                return time_lines(trainer, players, timed_steps(workload, players, share))
            finally:
                trainer.terminate()
                trainer.communicate()


def median_paces(players: int, share: float, rounds: int) -> list[Pace]:
    """Return the local pace and Ray's. They take turns, so that a drift in the machine's speed meets both."""
    runs = []
    for _ in range(rounds):
        runs.append([measure(players, share, on_ray) for on_ray in (False, True)])
        progress(
            "{} players: {:,.0f} steps/s locally, {:,.0f} on Ray".format(
                players, *(p.steps_per_second for p in runs[-1])
            )
        )
    return [Pace(*map(median, zip(*map(astuple, side), strict=True))) for side in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--share", type=float, default=1, help="shorten the runs, to try the script")
    parser.add_argument("--rounds", type=int, default=1, help="give the median of this many runs of each kind")
    args = parser.parse_args()
    if not is_isolated():
        again = [sys.executable, "-m", "benchmarks.ray_players", *sys.argv[1:]]
        sys.exit(why_not() or run_isolated(again, cwd=ROOT))
    lift_thread_limits()
    print("| Players | Local, steps/s | Ray, steps/s | Ray / local | Learner's cost per step, local | On Ray |")
    print("|---|---|---|---|---|---|", flush=True)
    for players in args.players:
        local, ray = median_paces(players, args.share, args.rounds)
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
