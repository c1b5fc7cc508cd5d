"""Serve a page on loopback that follows its runs as they train."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from samesight.errors import InputError
from samesight.reports.api import Analysis
from samesight.reports.content import Card, Page, Section
from samesight.reports.html import render_content, render_page
from samesight.reports.runs import Run, find_all_runs, read_run
from samesight.results.describe import TENSORBOARD_FILES

HOST = "127.0.0.1"

Stamp = list[tuple[str, int, int]]


class WatchServer(ThreadingHTTPServer):
    """Its address has a random part, so other users of the machine and other web pages cannot read it."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.root = f"/{secrets.token_urlsafe(12)}/"
        self.url = f"http://{HOST}:{self.server_port}{self.root}"
        self._paths, self._lock = paths, threading.Lock()
        self._runs: dict[str, tuple[Stamp, Run]] = {}
        self._page: Page | None = None

    def current_page(self) -> Page:
        """Read again only the runs whose files changed, since training needs the processor more."""
        with self._lock:
            try:
                folders = find_all_runs(self._paths)
            except InputError as error:  # The run has not started yet, or --force is replacing it.
                return Page("Waiting", [], [Section("", cards=[Card("No run yet", "neutral", str(error), large=True)])])
            stamps = {name: _stamp(folder) for name, folder in folders.items()}
            known = {name: stamp for name, (stamp, _) in self._runs.items()}
            if self._page is None or stamps != known:
                self._runs = {
                    name: self._runs[name] if known.get(name) == stamp else (stamp, read_run(folders[name], name))
                    for name, stamp in stamps.items()
                }
                self._page = Analysis([run for _, run in self._runs.values()], self._paths).page()
            return self._page


def _stamp(folder: Path) -> Stamp:
    stamp = []
    for pattern in ("run_logs/*.json*", "run_logs/*.png", TENSORBOARD_FILES):
        for path in sorted(folder.glob(pattern)):
            with suppress(OSError):
                status = path.stat()
                stamp.append((str(path), status.st_size, status.st_mtime_ns))
    return stamp


class _Handler(BaseHTTPRequestHandler):
    server: WatchServer

    def do_GET(self) -> None:
        if self.path == self.server.root:
            body = b"".join(render_page(self.server.current_page(), live=True))
        elif self.path == f"{self.server.root}content":
            body = render_content(self.server.current_page())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        with suppress(ConnectionError):  # The tab was closed.
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each poll would fill the terminal."""
