"""The part of a pool that runs beside one player on a Ray node: our server, the process, and the decoding."""

import contextlib
import logging
import os
import tempfile
import time
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path

from samesight.envs import shipping
from samesight.envs.fleet import Event, Lost
from samesight.envs.local import LocalFleet
from samesight.envs.pool import PoolOptions
from samesight.envs.ray_delivery import Delivery
from samesight.errors import SamesightError

_LOG_SECONDS = 1
_NOTES_KEPT = 1000


@dataclass(frozen=True)
class Assignment:
    options: PoolOptions
    player: int
    seed: int
    folder: str
    """The trainer's working directory, which the player gets too where the node has it."""
    fingerprint: str | None
    """Of the trainer's copy of the build, if it has one."""


class RayPlayer:
    """One life of one player. Each method returns a packed `Delivery`."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._fleet: LocalFleet | None = None
        self._logs = tempfile.TemporaryDirectory(prefix="samesight-", ignore_cleanup_errors=True)
        self._sent: dict[str, int] = {}
        self._next_logs = 0.0
        self._notes = BufferingHandler(_NOTES_KEPT)
        logging.getLogger("samesight").addHandler(self._notes)
        logging.getLogger("samesight").setLevel(logging.INFO)

    def start(self, build: bytes | None = None) -> bytes:
        task, env = self._assignment, self._assignment.options.env
        with contextlib.suppress(OSError):
            os.chdir(task.folder)
        if task.fingerprint and build:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            env = str(shipping.unpack(build, cache / "samesight" / "builds" / task.fingerprint))
        elif task.fingerprint and shipping.fingerprint(Path(str(env))) != task.fingerprint:
            return Delivery(needs_build=True).pack()
        options = replace(task.options, env=env, log_folder=Path(self._logs.name), listen=None)
        try:
            self._fleet = LocalFleet(options, [task.player])
            self._fleet.start(task.player, task.seed)
        except SamesightError as error:
            return self._deliver(Lost(task.player, error))
        return self._next_event()

    def exchange(self, reply: bytes) -> bytes:
        assert self._fleet is not None
        self._fleet.answer(self._assignment.player, reply)
        return self._next_event()

    def finish(self) -> bytes:
        return self._deliver(None)

    def _next_event(self) -> bytes:
        assert self._fleet is not None
        while not (events := self._fleet.wait(self._assignment.options.timeout_wait)):
            pass  # The fleet ends this, with `Lost` if need be.
        return self._deliver(events[-1])

    def _deliver(self, event: Event | None) -> bytes:
        is_last = event is None or isinstance(event, Lost)
        if is_last and self._fleet:
            self._fleet.close()
            self._fleet = None
        if isinstance(event, Lost) and (home := self._assignment.options.log_folder):
            event.error = type(event.error)(str(event.error).replace(self._logs.name, str(home)))
        delivery = Delivery(event, notes=[(note.levelno, note.getMessage()) for note in self._notes.buffer])
        self._notes.buffer.clear()
        if self._assignment.options.log_folder and (is_last or time.monotonic() > self._next_logs):
            delivery.logs = self._new_logs()
        if is_last:
            self._logs.cleanup()
        return delivery.pack()

    def _new_logs(self) -> dict[str, bytes]:
        self._next_logs = time.monotonic() + _LOG_SECONDS
        logs = {}
        for path in Path(self._logs.name).glob("Player-*"):
            with contextlib.suppress(OSError), path.open("rb") as file:
                file.seek(self._sent.get(path.name, 0))
                if text := file.read():
                    logs[path.name], self._sent[path.name] = text, file.tell()
        return logs
