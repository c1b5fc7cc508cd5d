"""A player under its own Ray actor, and how the server of the same node launches and watches it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.envs.pool import PoolOptions
from samesight.envs.processes import Launcher, PlayerProcess
from samesight.envs.watchdog import kill_tree
from samesight.errors import PlayerError, SamesightError

_KILL_SECONDS = 5


class OwnedPlayer:
    """Runs in the actor. As its child, the player gets what Ray reserved, and ends when the actor does."""

    def launch(
        self, options: PoolOptions, folder: str, player: int, port: int
    ) -> tuple[int, Path, Path] | SamesightError:
        """Return the process id, the log and the output. An error is returned, so that Ray does not wrap it."""
        with contextlib.suppress(OSError):
            os.chdir(folder)
        self._launcher = Launcher(options)
        try:
            self._launched = self._launcher.launch(player, port)
        except SamesightError as error:
            return error
        return self._launched.process.pid, self._launched.log, self._launched.output

    def wait(self) -> int:
        code = self._launched.process.wait()
        self._launcher.kill(self._launched)
        return code


class ActorChild:
    """Implements `Child` for a process that an actor on this node started."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._logs = tempfile.TemporaryDirectory(prefix="samesight-", ignore_cleanup_errors=True)
        self._sent: dict[str, int] = {}
        self.log_folder = Path(self._logs.name)
        self.pid = 0
        self.returncode: int | None = None
        self.actor_error: Exception | None = None
        """Why Ray lost the actor, if it did."""

    def launch(self, options: PoolOptions, player: int, port: int) -> PlayerProcess:
        call = self._actor.launch.remote(replace(options, log_folder=self.log_folder), os.getcwd(), player, port)
        try:
            result = self._ray.get(call, timeout=options.timeout_wait)
        except self._ray.exceptions.RayError as error:
            self.actor_error = error
            raise PlayerError(f"Player {player} was never launched: {error}") from error
        if isinstance(result, SamesightError):
            raise result
        self.pid, log, output = result
        self._exit = self._actor.wait.remote()
        return PlayerProcess(self, log, output)

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not self._ray.wait([self._exit], timeout=timeout)[0]:
                raise subprocess.TimeoutExpired("player", timeout or 0)
            try:
                self.returncode = int(self._ray.get(self._exit))
            except self._ray.exceptions.RayError as error:
                self.returncode, self.actor_error = -signal.SIGTERM, error
        return self.returncode

    def kill(self) -> None:
        if self.poll() is None:
            kill_tree(self.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(_KILL_SECONDS)

    def new_logs(self) -> dict[str, bytes]:
        """By file name, what the player has written since the last call."""
        logs = {}
        for path in self.log_folder.glob("Player-*"):
            with contextlib.suppress(OSError), path.open("rb") as file:
                file.seek(self._sent.get(path.name, 0))
                if text := file.read():
                    logs[path.name], self._sent[path.name] = text, file.tell()
        return logs

    def last_logs(self) -> dict[str, bytes]:
        with self._logs:
            return self.new_logs()


class ActorLauncher:
    """Implements `Launching`. Enter a player in `children` before it is launched."""

    def __init__(self, options: PoolOptions) -> None:
        self._options = options
        self.children: dict[int, ActorChild] = {}

    def launch(self, player: int, port: int) -> PlayerProcess:
        return self.children[player].launch(self._options, player, port)

    def kill(self, player: PlayerProcess) -> None:
        player.process.kill()

    def close(self) -> None:
        """The actors are the trainer's to end."""
