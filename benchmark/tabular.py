"""Reading a CSV file as people save it, with line numbers for the messages."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lubench.errors import UserError
from lubench.files import read_text

_SEPARATORS = ",;\t|"
_HEADER_LINES = 50
_ABSENT = ["", "na", "n/a", "#n/a", "nan", "null", "none"]


@dataclass(frozen=True)
class Sheet:
    """A file's cells as stripped text, under lower-case column names. The index is the line number.

    A column without a name is called `_<position>`.
    """

    path: Path
    cells: pd.DataFrame

    @classmethod
    def read(cls, path: Path, required: Sequence[str]) -> "Sheet":
        """Read from the first line that names all `required` columns. Empty rows are skipped."""
        text = read_text(path)
        start, separator, header = _find_header(path, text, required)
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise UserError(f"{path}, line {start}: the column {repeated[0]!r} appears twice")
        width = max(index for index, name in enumerate(header) if name) + 1
        reader = csv.reader(
            islice(io.StringIO(text), start, None), delimiter=separator, skipinitialspace=True
        )
        rows, last = {}, start
        try:
            for cells in reader:
                # A tuple of text is one that the garbage collector stops visiting.
                row = tuple(map(str.strip, cells))
                line, last = last + 1, start + reader.line_num
                if last > line and any(c.partition("\n")[2].count(separator) >= width - 1 for c in cells):
                    raise UserError(f"{path}, line {line}: a quote is not closed, and swallows later rows")
                if any(row[width:]):
                    raise UserError(
                        f"{path}, line {line}: more fields than the header's {width}. Name the extra column, "
                        f"or quote a value that holds a {separator!r}."
                    )
                if any(row):
                    rows[line] = row[:width] + ("",) * (width - len(row))
        except csv.Error as error:
            raise UserError(f"{path}, line {last + 1}: {error}") from error
        if not rows:
            raise UserError(f"{path}: there are no rows under the header")
        return cls(
            path,
            pd.DataFrame(
                list(rows.values()),
                list(rows),
                [name or f"_{n}" for n, name in enumerate(header[:width], 1)],
                dtype=str,
            ),
        )

    def numbers(self, column: str) -> pd.Series:
        """A column as floats, with a decimal point or a decimal comma. An empty cell is NaN."""
        text = self.cells[column]
        comma, point = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
        plain = text.str.replace(",", ".", regex=False).str.replace("\N{MINUS SIGN}", "-", regex=False)
        values = pd.to_numeric(plain, errors="coerce").astype(float)
        self.refuse(~np.isfinite(values) & ~text.str.lower().isin(_ABSENT), column, "is not a number")
        if point.any():
            self.refuse(comma, column, f"has a decimal comma, but line {point.idxmax()} has a decimal point")
        return values

    def refuse(self, wrong: pd.Series, column: str, cause: str) -> None:
        """Raise a `UserError` for the first line where `wrong` is set."""
        if wrong.any():
            line, more = wrong.idxmax(), int(wrong.sum()) - 1
            raise UserError(
                f"{self.path}, line {line}: {column} {self.cells[column][line]!r} {cause}"
                + (f" (and {more} more)" if more else "")
            )


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(io.StringIO(text), _HEADER_LINES), start=1):
        for separator in _SEPARATORS:
            cells = next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            )
            names = [cell.strip().lower() for cell in cells]
            if len(names) > 1 and set(required) <= set(names):
                return number, separator, names
    raise UserError(
        f"{path}: needs a header with a column called exactly {', '.join(map(repr, required))}, within the "
        f"first {_HEADER_LINES} lines, and separated from the others by a comma, semicolon, tab or bar"
    )
