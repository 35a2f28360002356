"""The cells of a CSV file, as a spreadsheet or a person saves it."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from vit.errors import InputError

Rows = dict[int, list[str]]  # by line number


def read_columns(table: Path, is_data: Callable[[str], bool]) -> dict[str, list[str]]:
    """Each column's cells, by its heading. If the first row `is_data`, columns are numbered."""
    rows = _rows(table)
    if not rows:
        return {}
    # A title above the table fills only one cell of its row.
    start = next(
        (line for line, row in rows.items() if sum(map(bool, row)) > 1 or any(map(is_data, row))),
        min(rows),
    )
    body = {line: row for line, row in rows.items() if line >= start}
    if any(map(is_data, body[start])):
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
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {table}: {error}. Save it as CSV UTF-8.") from error
    return {line: row for line, row in rows if any(row)}
