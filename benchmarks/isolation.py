"""Whoever can reach Ray can run code on it, so tests and benchmarks run it cut off from all networks.

The command also gets its own process namespace, so that whatever it leaves behind ends with it.
"""

from __future__ import annotations

import os
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from typing import Any

NAMESPACES = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def _isolated(command: list[str]) -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    # The shell stays as process 1, to collect orphans.
    script = 'ip link set lo up && RAY_USAGE_STATS_ENABLED=0 "$@"; exit $?'
    return [*NAMESPACES, *as_root, "sh", "-c", script, "sh", *command]


def run_isolated(command: list[str], **arguments: Any) -> int:
    """Run a command to its end, with a home and a folder for Ray that are then deleted. Return its status."""
    with tempfile.TemporaryDirectory() as folder:  # Short, since Ray's socket paths must fit in 107 bytes.
        places = dict.fromkeys(("HOME", "RAY_TMPDIR", "TMPDIR", "XDG_CACHE_HOME"), folder)
        environment = {**os.environ, **places, "PYTHONUSERBASE": site.getuserbase()}
        return subprocess.run(_isolated(command), env=environment, **arguments).returncode


def why_not() -> str | None:
    """What keeps Ray from running in isolation here, if anything."""
    if find_spec("ray") is None:
        return 'needs Ray: pip install ".[ray]"'
    if sys.platform != "linux" or not (shutil.which("unshare") and shutil.which("ip")):
        return "needs Linux with `unshare` and `ip`, to run Ray in a network namespace"
    trial = subprocess.run(_isolated(["true"]), capture_output=True, encoding="utf-8")
    return f"cannot make a network namespace: {trial.stderr.strip()}" if trial.returncode else None


def is_isolated() -> bool:
    return sys.platform == "linux" and os.getppid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
