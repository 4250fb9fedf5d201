"""Runs suites and reports them: as tables while they run, and as one value for JSON."""

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._race import Result, Row, Suite, installed_version
from ._summary import has_headlines, summary

Show = Callable[[str], None]  # Takes one line.

_ROW = "{:<40}{:>12}{:>10}{:>17}"


def _ignore(line: str) -> None:
    pass


def report(
    suites: Sequence[Suite],
    seconds: float | None,
    show: Show,
    progress: Show = _ignore,
    tables: bool = True,
) -> dict[str, Any]:
    """`seconds` is for each race, in place of its suite's own choice.

    Without `tables`, only a suite that has no line in the summary shows its table.
    """
    machine = _machine()
    packages = ["sse-events", *(package for suite in suites for package in suite.packages)]
    versions = {package: installed_version(package) for package in packages}
    show("{python} on {system}, {processor}, {cpus} CPUs".format_map(machine))
    if tables:
        show(", ".join(f"{package} {version}" for package, version in versions.items() if version))
    ran = {}
    for number, suite in enumerate(suites, 1):
        ran[suite.name] = _run_suite(
            suite,
            suite.seconds if seconds is None else seconds,
            show if tables or not has_headlines(suite.name) else _ignore,
            lambda race: progress(f"[{number}/{len(suites)}] {suite.name}: {race}"),  # noqa: B023
        )
    for line in summary(ran, [package for package, version in versions.items() if not version]):
        show(line)
    return {"machine": machine, "versions": versions, "suites": ran}


def _run_suite(suite: Suite, seconds: float, show: Show, progress: Show) -> dict[str, Any]:
    results: list[Result] = []
    skipped = None
    show("")
    show(_ROW.format(f"[{suite.name}]", "ns an event", "MB/s", "vs fastest peer"))
    progress("preparing")
    try:
        for race in suite.races():
            show(race.workload)
            progress(race.workload)
            for result in suite.run(race, seconds):
                results.append(result)
                show(_format_result(result))
    except ModuleNotFoundError as error:
        skipped = f"needs {error.name}"
    if rows := suite.summarize(results):
        show("")
        for line in _format_summary(rows):
            show(line)
    results_as_rows = [result._asdict() for result in results]
    return {"results": results_as_rows, "summary": rows, "skipped": skipped}


def _format_result(result: Result) -> str:
    if result.failure:
        return f"  {result.contender:<38}{result.failure:>39}"
    figures = f"{result.ns_per_event:,.0f}", f"{result.mb_per_second:,.1f}", _cell(result.ratio)
    return _ROW.format(f"  {result.contender}", *figures)


def _format_summary(rows: list[Row]) -> Iterator[str]:
    table = [[key.replace("_", " ") for key in rows[0]]]
    table += [[_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        yield "  ".join(map(str.ljust, cells, widths)).rstrip()


def _cell(value: str | float | None) -> str:
    """Every number in a summary is a ratio."""
    return "-" if value is None else value if isinstance(value, str) else f"{value:.2f}x"


def _machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open() as info:  # Linux names it only here.
        models = (line.partition(":")[2].strip() for line in info if "model name" in line)
        processor = next(models, processor)
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cpus": os.cpu_count(),
    }
