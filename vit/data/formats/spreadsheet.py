"""The cells of a table, as a spreadsheet, a program or a person saves it."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from vit.data.files import SUFFIXES
from vit.data.label_kinds import as_number
from vit.errors import InputError

Rows = dict[int, list[str]]  # by line number

AFTER_A_FILE = "|".join(f"(?<={re.escape(suffix)})" for suffix in SUFFIXES)
GAPS = (r"\s+", r"\s{2,}", rf"(?i)(?:{AFTER_A_FILE})\s+")  # between the cells of an aligned table


def read_columns(table: Path, is_data: Callable[[str], bool]) -> dict[str, list[str]]:
    """Each column's cells, by its heading. If the first row `is_data`, columns are numbered."""
    if table.suffix.lower() == ".jsonl":
        return _json_columns(table)
    rows = _rows(table)
    if not rows:
        return {}
    # A title above the table fills only one cell of its row.
    start = next(
        (line for line, row in rows.items() if sum(map(bool, row)) > 1 or any(map(is_data, row))),
        min(rows),
    )
    body = {line: row for line, row in rows.items() if line >= start}
    is_all_numbers = all(as_number(cell) is not None for row in body.values() for cell in row)
    if is_all_numbers or any(map(is_data, body[start])):
        header = [str(number + 1) for number in range(len(body[start]))]
    else:
        header = body.pop(start)
        body = {line: row for line, row in body.items() if row != header}  # joined tables repeat it

    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{table} has two columns named {repeated[0]!r}. Rename one.")
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {table} has more cells than line {start}. "
                "Put quotes around a cell that contains the separator."
            )
        row += [""] * (len(header) - len(row))
    return {name: [row[n] for row in body.values()] for n, name in enumerate(header) if name}


def _rows(table: Path) -> Rows:
    try:
        text = table.read_text(encoding="utf-8-sig")
        # Spreadsheets in much of Europe separate with semicolons.
        delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in text.splitlines()))
        if aligned := _aligned_rows(text, delimiter):
            return aligned
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {table}: {error}. Save it as CSV UTF-8.") from error
    return {line: row for line, row in rows if any(row)}


def _aligned_rows(text: str, delimiter: str) -> Rows | None:
    """If only spaces part the cells. Names may hold spaces too, so all rows must be alike."""
    lines = {n: line.strip() for n, line in enumerate(text.splitlines(), 1) if line.strip()}
    if 2 * sum(delimiter in line for line in lines.values()) >= len(lines):
        return None
    fitting = []
    for gap in GAPS:
        rows = {number: re.split(gap, line) for number, line in lines.items()}
        if len(widths := set(map(len, rows.values()))) == 1 and widths != {1}:
            fitting.append(rows)
    # Where every line begins `my cat.png`, a single space is no gap.
    begins_with_file = (rows for rows in fitting if Path(rows[max(rows)][0]).suffix in SUFFIXES)
    is_one_column = all(Path(line).suffix in SUFFIXES for line in list(lines.values())[1:])
    return next(begins_with_file, None if is_one_column or not fitting else fitting[0])


def _json_columns(table: Path) -> dict[str, list[str]]:
    """A list stays JSON, as in a CSV file's cell."""
    records, number = [], 0
    try:
        for number, line in enumerate(table.read_text(encoding="utf-8-sig").split("\n"), 1):  # noqa: B007
            records += [dict(json.loads(line).items())] if line.strip() else []
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"Cannot read line {number} of {table}: {error}. Write one JSON object on each line, "
            "in UTF-8."
        ) from error

    def text(value: object) -> str:
        if isinstance(value, str | None):
            return (value or "").strip()
        return json.dumps(value, ensure_ascii=False)

    names = dict.fromkeys(name for record in records for name in record)
    return {name: [text(record.get(name)) for record in records] for name in names}
