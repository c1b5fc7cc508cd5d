"""Players under Ray actors, one actor for each life of a player. Ray places them and notices when they die."""

import contextlib
import logging
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten
from typing import Any

from samesight._version import __version__
from samesight.envs import shipping
from samesight.envs.executable import find_executable
from samesight.envs.fleet import Event, Lost, Stepped, Stopwatch
from samesight.envs.pool import PoolOptions
from samesight.envs.processes import set_logs_aside
from samesight.envs.ray_cluster import Cluster
from samesight.envs.ray_delivery import Delivery
from samesight.envs.ray_player import Assignment
from samesight.errors import ConfigError, PlayerError
from samesight.games.catalog import is_python_game

_CHECK_SECONDS = 0.5
_GOODBYE_SECONDS = 5
_PLACEMENTS = 3
_CAUSE_CHARACTERS = 200

logger = logging.getLogger(__name__)


def _actor_class() -> type:
    """A class made inside a function travels as code, so it also runs on a node with another Samesight, or none."""

    class SamesightPlayer:
        def identify(self) -> tuple[str, str]:
            import socket

            try:
                from samesight._version import __version__ as version
            except ImportError:
                version = ""
            return socket.gethostname(), version

        def start(self, assignment: Any, build: bytes | None = None) -> bytes:
            from samesight.envs.ray_player import RayPlayer

            if build is None:
                self.player = RayPlayer(assignment)
            return self.player.start(build)

        def exchange(self, reply: bytes) -> bytes:
            return self.player.exchange(reply)

        def finish(self) -> bytes:
            return self.player.finish()

    return SamesightPlayer


@dataclass
class _Post:
    assignment: Assignment
    actor: Any
    asked: float
    """When Ray was asked to place it."""
    attempt: int
    node: str | None = None
    """None until it is placed."""
    connected: bool = False


class RayFleet:
    def __init__(self, options: PoolOptions) -> None:
        self._executable = _own_copy(str(options.env))
        self._fingerprint = shipping.fingerprint(self._executable) if self._executable else None
        self._options = replace(
            options,
            env=str(self._executable or options.env),
            log_folder=Path(options.log_folder).absolute() if options.log_folder else None,
        )
        self._cluster = Cluster(options)
        self._ray = self._cluster.ray
        self._actors = self._ray.remote(
            num_cpus=options.ray_cpus, num_gpus=options.ray_gpus, scheduling_strategy="SPREAD", enable_task_events=False
        )(_actor_class())
        self._posts: dict[int, _Post] = {}
        self._calls: dict[Any, _Post] = {}
        self._events: list[Event] = []
        self._build: Any = None
        self._clock = Stopwatch()
        self._warned = False
        self._check_room()

    def start(self, player: int, seed: int) -> None:
        if self._options.log_folder:
            set_logs_aside(self._options.log_folder, self._options.first_worker + player)
        self._place(Assignment(self._options, player, seed, os.getcwd(), self._fingerprint), attempt=1)

    def wait(self, timeout: float) -> list[Event]:
        deadline = time.monotonic() + timeout
        while self._calls and not self._events:
            left = min(max(0, deadline - time.monotonic()), _CHECK_SECONDS)
            done, others = self._ray.wait(list(self._calls), timeout=left)
            if done and others:
                done += self._ray.wait(others, num_returns=len(others), timeout=0)[0]
            self._collect(done)
            self._check_placement()
            if time.monotonic() >= deadline:
                break
        events, self._events = self._events, []
        return events

    def answer(self, player: int, reply: bytes) -> None:
        if post := self._posts.get(player):
            self._calls[post.actor.exchange.remote(reply)] = post

    def stop(self, player: int) -> None:
        if post := self._posts.get(player):
            self._finish([post])

    def close(self) -> None:
        try:
            self._finish(list(self._posts.values()))
        finally:
            self._cluster.close()

    def _place(self, assignment: Assignment, attempt: int) -> None:
        post = self._posts[assignment.player] = _Post(assignment, self._actors.remote(), self._clock.read(), attempt)
        self._calls[post.actor.identify.remote()] = post

    def _collect(self, calls: list[Any]) -> None:
        try:
            results = self._ray.get(calls)
        except self._ray.exceptions.RayError as error:
            if len(calls) == 1:
                self._on_death(self._calls.pop(calls[0]), error)
            else:  # The error does not say whose it is.
                for call in calls:
                    self._collect([call])
            return
        for call, result in zip(calls, results, strict=True):
            post = self._calls.pop(call)
            if post.node is None:
                self._on_placed(post, *result)
            else:
                self._on_delivery(post, result)

    def _on_death(self, post: _Post, error: Exception) -> None:
        self._dismiss(post)
        blameless = isinstance(error, self._ray.exceptions.RayActorError)
        if (post.node is None or (blameless and not post.connected)) and post.attempt < _PLACEMENTS:
            # We hear of a dead node before Ray does, so Ray may send the replacement there too.
            self._place(post.assignment, post.attempt + 1)
            return
        player, cause = post.assignment.player, shorten(str(error).strip().rpartition("\n")[2], _CAUSE_CHARACTERS)
        what = f"Player {player} was lost with its Ray actor or node ({post.node or 'not placed'}). Ray says: {cause}"
        self._events.append(Lost(player, PlayerError(what), blameless))

    def _on_placed(self, post: _Post, node: str, version: str) -> None:
        if version != __version__:
            has = f"Samesight {version}" if version else "no Samesight"
            raise PlayerError(
                f"Ray node {node} has {has}, and this trainer is {__version__}. Install the same version in the "
                "Python environment that runs `ray start` on every node."
            )
        post.node = node
        logger.info("Player %d runs on Ray node %s.", post.assignment.player, node)
        self._calls[post.actor.start.remote(post.assignment)] = post

    def _on_delivery(self, post: _Post, data: bytes) -> None:
        started = time.perf_counter()
        delivery = self._unpack(data)
        if delivery.needs_build:
            self._calls[post.actor.start.remote(post.assignment, self._shipped_build())] = post
        elif isinstance(delivery.event, Lost):
            self._dismiss(post)
            self._events.append(delivery.event)
        elif delivery.event:
            if isinstance(delivery.event, Stepped):
                delivery.event.seconds = time.perf_counter() - started
            post.connected = True
            self._events.append(delivery.event)

    def _unpack(self, data: bytes) -> Delivery:
        delivery = Delivery.unpack(data)
        for level, text in delivery.notes:
            logger.log(level, "%s", text)
        for name, written in delivery.logs.items():
            # A full disk is the checkpoint's to report.
            with contextlib.suppress(OSError), Path(str(self._options.log_folder), name).open("ab") as file:
                file.write(written)
        return delivery

    def _shipped_build(self) -> Any:
        if self._build is None:
            assert self._executable is not None
            packed = shipping.pack(self._executable)
            logger.info("Shipping %s (%.1f MB) to the nodes that lack it.", self._executable, len(packed) / 1e6)
            self._build = self._ray.put(packed)
        return self._build

    def _dismiss(self, post: _Post) -> None:
        del self._posts[post.assignment.player]
        self._calls = {call: other for call, other in self._calls.items() if other is not post}
        self._ray.kill(post.actor)

    def _finish(self, posts: list[_Post]) -> None:
        """Let the players quit by themselves, and fetch the rest of their logs."""
        calls = [call for call, post in self._calls.items() if post.connected and any(post is each for each in posts)]
        calls += [post.actor.finish.remote() for post in posts if post.connected]
        for call in self._ray.wait(calls, num_returns=len(calls), timeout=_GOODBYE_SECONDS)[0] if calls else ():
            with contextlib.suppress(self._ray.exceptions.RayError):
                self._unpack(self._ray.get(call))
        for post in posts:
            self._dismiss(post)

    def _check_room(self) -> None:
        room, wanted = self._cluster.room(), self._options.num_envs
        if room >= wanted:
            return
        shortage = f"The Ray cluster has room for {room:g} of {wanted} players. {self._cluster.describe_shortage()}"
        if not room and self._options.ray_address == "local":
            self._cluster.close()
            raise PlayerError(shortage)
        self._warned = True
        logger.warning("%s The others start when a node joins.", shortage)

    def _check_placement(self) -> None:
        now, patience = self._clock.read(), self._options.timeout_wait
        late = sum(post.node is None and now - post.asked > patience for post in self._posts.values())
        if late and late == len(self._posts) and not self._events:  # An event may bring a replacement.
            raise PlayerError(
                f"Ray placed no player within {patience:g} s (--timeout-wait). {self._cluster.describe_shortage()}"
            )
        if late and not self._warned:
            logger.warning("Players are waiting for room on the Ray cluster. %s", self._cluster.describe_shortage())
        self._warned = bool(late) or (self._warned and now <= patience)


def _own_copy(env: str) -> Path | None:
    """The build on this machine. Without one, each node looks for the path by itself."""
    if is_python_game(env):
        return None
    try:
        return find_executable(env)
    except ConfigError:
        return None
