"""Reads labels from CSV, as spreadsheets save it, into the objects that the JSON form has."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any

_TRACE_ID_COLUMN = re.compile(r"(?i)(^|[,;\t|])[\s\"]*trace[\W_]?id[\s\"]*([,;\t|]|$)")
_ID = re.compile(r"[^\s,;|\[\]\"'=]+")
_BETWEEN_GROUPS = re.compile(r"[;|\n\]]")
_EMPTY = ("", "null", "none", "nan", "na", "n/a", "#n/a", "-", "?")
_COLUMNS = {
    "traceid": "trace_id",
    "failed": "failed",
    "note": "note",
    "rootcausespanid": "root_cause_span_ids",
    "rootcausespanids": "root_cause_span_ids",
    "failedspangroups": "failed_span_groups",
    "stepsfullylabelled": "steps_fully_labelled",
    "stepsfullylabeled": "steps_fully_labelled",
}


def rows(lines: Sequence[str]) -> Iterator[tuple[int, dict[str, Any] | csv.Error]]:
    """Each row under the header with its line number. Titles, footers and empty rows are left out."""
    for skipped, line in enumerate(lines):
        if header := _TRACE_ID_COLUMN.search(line):
            table = csv.reader(
                lines[skipped:], delimiter=header[1] or header[2] or ",", skipinitialspace=True, strict=True
            )
            try:
                for row in _objects(table):
                    yield skipped + table.line_num, row
            except csv.Error as error:
                yield skipped + table.line_num, error
            return
    if any(map(str.strip, lines)):
        yield 1, csv.Error("neither JSON nor a table with a `trace_id` column")


def _objects(table: Iterator[list[str]]) -> Iterator[dict[str, Any]]:
    header = next(table)
    names = [_COLUMNS.get(re.sub("[^a-z]", "", cell.lower())) for cell in header]
    if twice := [name for name in _COLUMNS.values() if names.count(name) > 1]:
        raise csv.Error(f"two columns are named `{twice[0]}`")
    for cells in table:
        if any(map(str.strip, cells[len(names) :])):
            raise csv.Error("more cells than the header has; put a list of ids in quotes")
        is_footer = len(cells) == 1 < len(names)
        if any(map(str.strip, cells)) and cells != header and not is_footer:
            cells += [""] * (len(names) - len(cells))
            yield {name: _value(name, cell.strip()) for name, cell in zip(names, cells, strict=False) if name}


def _value(name: str, cell: str) -> Any:
    if cell.lower() in _EMPTY:
        return None
    if name == "root_cause_span_ids":
        return _ID.findall(cell)
    if name == "failed_span_groups":
        return [ids for group in _BETWEEN_GROUPS.split(cell) if (ids := _ID.findall(group))]
    # A spreadsheet keeps an id as text if it is typed as '0123 or ="0123".
    return cell.strip("='\"")
