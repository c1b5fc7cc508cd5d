"""Runs one trainer on one workload and measures it from outside."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.memory import MemoryWatch
from benchmarks.workload import Workload

RUN_ID = "run"
PATIENCE_SECONDS = 900
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class RunFailed(Exception):
    """A trainer or a player did not finish its work."""


@dataclass(frozen=True)
class Run:
    results: Path
    steps: int
    started: float
    ended: float
    last_return: float
    player_cpu_seconds: float
    memory: list[tuple[float, float]]

    @property
    def steps_per_second(self) -> float:
        return self.steps / (self.ended - self.started)

    @property
    def peak_megabytes(self) -> float:
        return max(megabytes for _, megabytes in self.memory)


def train(
    trainer: list[str], workload: Workload, folder: Path, *, base_port: int, seed: int = 1, device: str = "cpu"
) -> Run:
    """Train in `folder`, which is emptied first and then holds the config, the log and the results."""
    folder = folder.resolve()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    config, report, log = folder / "config.yaml", folder / "players.jsonl", folder / "trainer.log"
    workload.write_config(config)
    flags = {
        "--run-id": RUN_ID,
        "--results-dir": folder,
        "--seed": seed,
        "--torch-device": device,
        "--num-envs": workload.players,
        "--base-port": free_ports(base_port, workload.players),
        "--timeout-wait": PATIENCE_SECONDS,
        "--env": workload.player,
    }
    command = [*trainer, str(config), *(f"{flag}={value}" for flag, value in flags.items())]
    command += ["--env-args", *workload.player_args, "--report", str(report)]
    # The players start through their `#!` line, which must find this Python.
    environment = {**os.environ, "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, cwd=folder, env=environment) as process,
        MemoryWatch(process.pid) as watch,
    ):
        status = process.wait()
        ended = time.time()
    if status:
        raise RunFailed(f"{workload.name}: the trainer ended with status {status}. See {log}")
    return read_reports(report, workload, ended, watch.samples)


def read_reports(report: Path, workload: Workload, ended: float, memory: list[tuple[float, float]]) -> Run:
    lines = report.read_text(encoding="utf-8").splitlines() if report.exists() else []
    players = [figures for figures in map(json.loads, lines) if figures["steps"]]
    steps = sum(player["steps"] for player in players)
    if len(players) != workload.players or steps < workload.max_steps:
        raise RunFailed(
            f"{workload.name}: {len(players)} of {workload.players} players reported, "
            f"with {steps} of {workload.max_steps} steps. See {report.parent}"
        )
    return Run(
        results=report.parent / RUN_ID,
        steps=steps,
        started=min(player["started"] for player in players),
        ended=ended,
        last_return=fmean(player["last_return"] for player in players),
        player_cpu_seconds=sum(player["cpu"] for player in players),
        memory=memory,
    )


def play(workload: Workload, run: Run) -> float:
    """The mean return of the exported file when the player runs it as the engine does."""
    model = run.results / f"{workload.behavior}.onnx"
    command = [sys.executable, str(workload.player), *workload.player_args, "--play", str(model)]
    played = subprocess.run(command, capture_output=True, encoding="utf-8")
    if played.returncode:
        raise RunFailed(f"{workload.name}: the player could not run {model}:\n{played.stderr}")
    return float(played.stdout)


def free_ports(first: int, count: int) -> int:
    """The start of the first `count` free ports in a row, from `first` on."""
    for start in range(first, first + 100):
        with contextlib.suppress(OSError):
            for port in range(start, start + count):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            return start
    raise RunFailed(f"No {count} free ports in a row near {first}. Give another --base-port.")


def lift_thread_limits() -> None:
    """Let each trainer choose its threads, as it does for a user, whatever this shell has set."""
    for name in THREAD_LIMITS:
        os.environ.pop(name, None)
