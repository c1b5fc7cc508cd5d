"""Turn every request to stop into one flag, so that a run always gets to save."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Ctrl+C, `kill`, Ctrl+Break on Windows, and a closed terminal elsewhere.
SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP")
# Windows' console events for a closed window, a log-off and a shutdown.
CLOSING_EVENTS = (2, 5, 6)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield a flag that is set when the user asks to stop. Asking again changes nothing."""
    asked, finished = threading.Event(), threading.Event()
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in SIGNALS if hasattr(signal, name)):
                if number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN:
                    continue  # Under nohup, a run is meant to outlive its terminal.
                before = signal.signal(number, lambda *_: asked.is_set() or asked.set())
                undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        if sys.platform == "win32":
            handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(console_handler(asked, finished))
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
            undo.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, handler, False)
        undo.callback(finished.set)
        yield asked


def console_handler(asked: threading.Event, finished: threading.Event) -> Callable[[int], bool]:
    """Windows ends the process as soon as this handler returns, so it waits for the save."""

    def handle(event: int) -> bool:
        if event not in CLOSING_EVENTS:
            return False
        asked.set()
        finished.wait()
        return True

    return handle
