"""Print what the package logs, in the form that ML-Agents users know."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from samesight.text import printable


class _Console(logging.Handler):
    """Notes go to stdout and warnings to stderr, looked up each time because a progress bar swaps them."""

    def __init__(self, notes_to_stderr: bool) -> None:
        super().__init__()
        self._notes_to_stderr = notes_to_stderr

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if self._notes_to_stderr or record.levelno >= logging.WARNING else sys.stdout
        with suppress(OSError, ValueError):  # A closed console must not stop a run from saving.
            print(f"[{record.levelname}] {printable(self.format(record))}", file=stream, flush=True)


@contextmanager
def printing(debug: bool = False, notes_to_stderr: bool = False) -> Iterator[None]:
    log, console = logging.getLogger("samesight"), _Console(notes_to_stderr)
    level = log.level
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    log.addHandler(console)
    try:
        yield
    finally:
        log.removeHandler(console)
        log.setLevel(level)
