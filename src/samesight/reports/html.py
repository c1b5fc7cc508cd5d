"""Turn a page into HTML that needs no other file and no network."""

import base64
import functools
import hashlib
import importlib.util
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from samesight._version import __version__
from samesight.errors import SamesightError
from samesight.reports.content import Badge, Chart, Page, number

_TEMPLATES = Path(__file__).with_name("templates")


def render_page(page: Page, *, live: bool = False) -> list[bytes]:
    """Return the page in parts, which saves copies of its megabytes of script.

    A `live` page keeps asking its server for `render_content`.
    """
    scripts, hashes = _scripts()
    template = _environment().get_template("page.html")
    head, end, tail = template.render(page=page, hashes=hashes, live=live, version=__version__).rpartition("</body>")
    elements = [part for script in scripts for part in (b"<script>", script, b"</script>\n")]
    return [_encoded(head), *elements, _encoded(end + tail)]


def render_content(page: Page) -> bytes:
    return _encoded(_environment().get_template("content.html").render(page=page))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # A file's name can hold bytes that are not text.


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"chart_data": _chart_data, "number": number, "base64": _base64}
    environment.tests["badge"] = lambda cell: isinstance(cell, Badge)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@functools.cache
def _scripts() -> tuple[list[bytes], list[str]]:
    """Return the page's scripts, and their hashes, by which the browser refuses any other."""
    spec = importlib.util.find_spec("plotly")  # Only its JavaScript is needed, so it is not imported.
    if spec is None or spec.origin is None:
        raise SamesightError("The report needs plotly. Install it with: pip install plotly")
    paths = [Path(spec.origin).with_name("package_data") / "plotly.min.js", _TEMPLATES / "page.js"]
    scripts = [path.read_bytes().replace(b"\r\n", b"\n") for path in paths]  # As the browser does before it hashes.
    return scripts, [_base64(hashlib.sha256(script).digest()) for script in scripts]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _chart_data(chart: Chart) -> dict[str, Any]:
    data = asdict(chart)
    for series in data["series"]:
        series |= {key: _points(series[key], digits) for key, digits in (("x", 12), ("y", 5), ("low", 5), ("high", 5))}
    return data


def _points(values: ArrayLike | None, digits: int) -> list[Any] | None:
    """Round, which halves the data's size. JSON has no NaN, and null leaves a gap in the line."""
    if values is None:
        return None
    return [
        (float(f"{value:.{digits}g}") if math.isfinite(value) else None) if isinstance(value, float) else value
        for value in np.asarray(values).tolist()
    ]
