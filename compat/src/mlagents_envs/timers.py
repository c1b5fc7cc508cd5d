"""Nested timers and gauges. Each thread has a tree of its own."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_local = threading.local()


@dataclass
class TimerNode:
    total: float = 0.0
    count: int = 0
    children: dict[str, TimerNode] = field(default_factory=dict)

    def tree(self) -> dict[str, Any]:
        own = max(0.0, self.total - sum(child.total for child in self.children.values()))
        tree: dict[str, Any] = {"total": self.total, "count": self.count, "self": own}
        if self.children:
            tree["children"] = {name: child.tree() for name, child in self.children.items()}
        return tree


class TimerStack:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.root, self.start_time = TimerNode(count=1), time.perf_counter()
        self.stack = [self.root]
        self.gauges: dict[str, dict[str, float]] = {}
        self.metadata = {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(time.time())),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
        }


def _chosen(timer_stack: TimerStack | None) -> TimerStack:
    if not hasattr(_local, "timers"):
        _local.timers = TimerStack()
    return timer_stack or _local.timers


@contextmanager
def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Iterator[TimerNode]:
    """Time a block, as a child of the block around it."""
    stack = _chosen(timer_stack).stack
    node = stack[-1].children.setdefault(name, TimerNode())
    stack.append(node)
    started = time.perf_counter()
    try:
        yield node
    finally:
        node.total += time.perf_counter() - started
        node.count += 1
        stack.pop()


def timed(func: Callable[P, R]) -> Callable[P, R]:
    """Time each call, under the function's qualified name."""
    return hierarchical_timer(func.__qualname__)(func)


def set_gauge(name: str, value: float, timer_stack: TimerStack | None = None) -> None:
    if value != value:  # NaN
        return
    gauge = _chosen(timer_stack).gauges.setdefault(name, {"value": value, "min": value, "max": value, "count": 0})
    gauge.update(value=value, min=min(gauge["min"], value), max=max(gauge["max"], value), count=gauge["count"] + 1)


def add_metadata(key: str, value: str, timer_stack: TimerStack | None = None) -> None:
    _chosen(timer_stack).metadata[key] = value


def get_timer_root(timer_stack: TimerStack | None = None) -> TimerNode:
    timers = _chosen(timer_stack)
    timers.root.total = time.perf_counter() - timers.start_time
    return timers.root


def get_timer_tree(timer_stack: TimerStack | None = None) -> dict[str, Any]:
    """Everything measured so far, ready for JSON."""
    timers = _chosen(timer_stack)
    gauges = {"gauges": {name: dict(gauge) for name, gauge in timers.gauges.items()}} if timers.gauges else {}
    metadata = timers.metadata | {"end_time_seconds": str(int(time.time()))}
    return {"name": "root", **gauges, "metadata": metadata, **get_timer_root(timers).tree()}


def reset_timers(timer_stack: TimerStack | None = None) -> None:
    _chosen(timer_stack).reset()
