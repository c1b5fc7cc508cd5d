"""The proportional set size (PSS) of a trainer's processes over time, without its players."""

from __future__ import annotations

import contextlib
import threading
import time

import psutil

GLANCE_SECONDS = 0.1
SCAN_SECONDS = 1.0
READING_SECONDS = 3.0
NEW_HIGH = 1.01


class MemoryWatch(threading.Thread):
    """Fills `samples` with (Unix time, megabytes) while its `with` block runs.

    Reading PSS walks a process's page tables and stalls its allocations. So the resident size, which costs almost
    nothing, is glanced at often, and PSS is read when that reaches a new high and otherwise every few seconds.
    """

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.samples: list[tuple[float, float]] = []
        self._trainer = psutil.Process(pid)
        self._children: set[psutil.Process] = set()
        self._done = threading.Event()

    def __enter__(self) -> MemoryWatch:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.join()

    def run(self) -> None:
        processes: list[psutil.Process] = []
        scanned = read = highest = 0.0
        while not self._done.wait(GLANCE_SECONDS):
            now = time.time()
            with contextlib.suppress(psutil.NoSuchProcess):  # one has ended; the next scan drops it
                if now - scanned >= SCAN_SECONDS:
                    processes, scanned = self._scan(), now
                resident = sum(process.memory_info().rss for process in processes)
                if resident > highest * NEW_HIGH or now - read >= READING_SECONDS:
                    self.samples.append((now, sum(process.memory_full_info().pss for process in processes) / 1e6))
                    read, highest = now, max(highest, resident)

    def _scan(self) -> list[psutil.Process]:
        # A child counts from its second scan: a player caught before its exec still looks like the trainer.
        earlier, self._children = self._children, set(self._trainer.children(recursive=True))
        return [self._trainer, *filter(is_trainers_own, earlier & self._children)]


def is_trainers_own(child: psutil.Process) -> bool:
    try:
        return child.status() != psutil.STATUS_ZOMBIE and "--mlagents-port" not in child.cmdline()
    except psutil.NoSuchProcess:
        return False
