"""`samesight.report`, and the files that it writes."""

import csv
import io
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samesight.atomic_write import cannot_write, write_whole
from samesight.errors import InputError
from samesight.intervals import CONFIDENCE
from samesight.reports.comparison import Comparison, Group, compare, differences, group_runs
from samesight.reports.comparison_page import comparison_page
from samesight.reports.content import Page, Section
from samesight.reports.html import render_page
from samesight.reports.run_page import run_page
from samesight.reports.runs import BehaviorRun, Run, read_run, read_runs

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
PAGE = "report.html"
PAGE_BESIDE_A_SWEEP = "comparison.html"

PathLike = str | os.PathLike[str]


class Analysis:
    """Runs, with their groups and comparisons."""

    def __init__(self, runs: Sequence[Run], paths: Sequence[Path]) -> None:
        self.runs, self.groups = runs, group_runs(runs)
        self.comparisons = compare(self.groups) if len(runs) > 1 else []
        self._title = paths[0].resolve().name if len(paths) == 1 else "Comparison"

    def page(self, sections: Sequence[Section] = ()) -> Page:
        """The caller's `sections` come first, and replace the conclusion, which could name another winner."""
        if len(self.runs) == 1:
            page = run_page(self.runs[0])
        else:
            page = comparison_page(self._title, self.groups, self.comparisons, conclude=not sections)
        return page._replace(sections=[*sections, *page.sections])

    def as_dict(self) -> dict[str, Any]:
        group_of = {run.name: group.name for group in self.groups for run in group.runs}
        return {
            "format_version": FORMAT_VERSION,
            "runs": [_run_dict(run, group_of[run.name]) for run in self.runs],
            "config_differences": differences(self.groups),
            "comparisons": {each.behavior: _comparison_dict(each) for each in self.comparisons},
        }


@dataclass(frozen=True)
class Report:
    page: Path
    """The HTML file."""
    _data: dict[str, Any] = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """Return what `samesight report --json` prints."""
        return self._data


def report(*paths: PathLike, output: PathLike | None = None, csv: PathLike | None = None) -> Report:
    """Write one HTML page about the runs at or under `paths`, and their curves to `csv`."""
    if not paths:
        raise InputError("Give a run's folder, several of them, or a folder of runs.")
    folders = [Path(path) for path in paths]
    page = default_page(folders) if output is None else Path(output)
    return Report(page, write_files(folders, page, None if csv is None else Path(csv)).as_dict())


def default_page(paths: Sequence[Path]) -> Path:
    """A sweep's own page has its ranking and effects, which this command cannot write again."""
    folder = paths[0] if len(paths) == 1 else Path()
    return folder / (PAGE_BESIDE_A_SWEEP if os.path.isfile(folder / "sweep.json") else PAGE)


def write_files(
    paths: Sequence[Path], page: Path | None, table: Path | None = None, sections: Sequence[Section] = ()
) -> Analysis:
    _check_suffix(page, "page", (".html", ".htm"))
    _check_suffix(table, "table", (".csv",))
    analysis = Analysis(read_runs(paths), paths)
    if page is not None:
        _write(page, render_page(analysis.page(sections)))
    if table is not None:
        _write(table, [_csv(analysis.groups)])
    return analysis


def write_report(paths: Sequence[Path], output: Path, *, sections: Sequence[Section] = ()) -> None:
    """Write the page of `paths`, with the caller's own sections at its top."""
    write_files(paths, output, sections=sections)


def write_run_page(folder: Path) -> Path | None:
    """Write the page at the end of a run. The run has done its job, so a failure here is only a warning."""
    try:
        _write(folder / PAGE, render_page(run_page(read_run(folder))))
    except Exception as error:
        logger.warning("The report was not written, but the run is saved. %s", error)
        logger.debug("The report failed here:", exc_info=True)
        return None
    return folder / PAGE


def _check_suffix(path: Path | None, what: str, suffixes: Sequence[str]) -> None:
    """This also keeps a slip of the hand from replacing a model or a config."""
    if path is not None and (path.suffix.lower() not in suffixes or os.path.isdir(path)):
        raise InputError(f"Cannot write the {what} to {path}. Name a file that ends in {suffixes[0]}.")


def _write(path: Path, parts: Sequence[bytes]) -> None:
    def write_parts(target: Path) -> None:
        with target.open("wb") as file:
            file.writelines(parts)

    try:
        write_whole(path, write_parts)
    except OSError as error:
        raise InputError(cannot_write(path, error)) from None


def _run_dict(run: Run, group: str) -> dict[str, Any]:
    return {
        "path": str(run.path),
        "name": run.name,
        "group": group,
        "seed": run.seed,
        "outcome": run.ended and run.ended.outcome,
        "behaviors": {name: _behavior_dict(behavior) for name, behavior in run.behaviors.items()},
    }


def _behavior_dict(behavior: BehaviorRun) -> dict[str, Any]:
    keys = {"code", "level", "step", "summary", "advice", "sensor", "indices"}
    return {
        **behavior.verdict.model_dump(include={"verdict", "summary", "advice"}),
        "step": behavior.step,
        "final_return": behavior.final_return,
        "findings": [finding.model_dump(include=keys, exclude_none=True) for finding in behavior.findings],
    }


def _comparison_dict(comparison: Comparison) -> dict[str, Any]:
    groups = [
        {
            "name": result.group.name,
            "standing": result.standing,
            "final_return": result.final_return._asdict(),
            "reached": result.reached,
            "steps_to_common_return": result.steps_to_target and result.steps_to_target._asdict(),
        }
        for result in comparison.results
    ]
    return {"confidence": CONFIDENCE, "common_return": comparison.target, "groups": groups}


def _csv(groups: Sequence[Group]) -> bytes:
    """Return a row per summary, unsmoothed. Excel needs the byte order mark to read UTF-8."""
    entries = [(group, run, each) for group in groups for run in group.runs for each in run.behaviors.values()]
    tags = sorted({tag for _, _, behavior in entries for summary in behavior.summaries for tag in summary.stats})
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", "group", "seed", "behavior", "step", "return", "return_std", "episodes", *map(_cell, tags)])
    for group, run, behavior in entries:
        names = (_cell(run.name), _cell(group.name), run.seed, _cell(behavior.name))
        writer.writerows(
            (*names, each.step, each.mean_return, each.return_std, each.episodes, *map(each.stats.get, tags))
            for each in behavior.summaries
        )
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
