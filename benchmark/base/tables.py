"""Reading a table as people save it, with line numbers for the messages, and writing CSV safely."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from .durations import parse_duration, unit_seconds
from .errors import UserError
from .files import refuse_hollow
from .spelling import folded, respell
from .summary_rows import ADVICE, is_summary
from .text import open_text
from .workbook import WORKBOOK_SUFFIXES, read_sheets

_SEPARATORS = ",;\t|"
_FORMULA = tuple("=+-@\t\r")
_HEADER_LINES = 50
_ABSENT = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_BLOCK_CHARACTERS = 2**23
_COMMA, _POINT, _EMPTY = 1, 2, 4
#: What comes along when a table is copied: a terminal's colours, and padding that does not show.
_NOISE = re.compile("\x1b\\[[0-9;]*m|[\x00\u200b\ufeff]")
_PLAIN_DIGITS = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)} | {ord("\N{MINUS SIGN}"): ord("-")}


@dataclass(frozen=True)
class Source:
    """A CSV file or workbook, and how to find its header.

    A heading that spells one of the `expected` names gets that name. `renamed` maps a name to its heading.
    """

    path: Path
    #: For each required column, the names that it may have.
    required: Sequence[tuple[str, ...]]
    expected: Collection[str]
    renamed: Mapping[str, str]

    def name(self, heading: str) -> str:
        """A column's name. One that another column is renamed to gets a leading `_`."""
        name = _clean(heading).lower()
        for new, old in self.renamed.items():
            if respell(name, [old]) == old:
                return new
        name = respell(name, self.expected)
        return f"_{name}" if name in self.renamed else name


@dataclass(frozen=True)
class Sheet:
    """Some of a file's columns, under lower-case names. A column without a name is called `_<position>`.

    Rows are indexed from 0, and `lines` holds their line numbers. `text` is stripped and categorical.
    """

    source: Source
    #: The names of all columns, and whether each holds anything.
    filled: dict[str, bool]
    lines: np.ndarray
    text: pd.DataFrame
    _values: dict[str, np.ndarray]
    _marks: dict[str, np.ndarray]
    #: For a column that is stacked from several, the one that each row comes from.
    _origins: dict[str, pd.Categorical] = field(default_factory=dict)
    _times: Collection[str] = ()

    @classmethod
    def read(
        cls,
        path: Path,
        required: Sequence[str | tuple[str, ...]],
        text: Collection[str] | None,
        numbers: Collection[str] | Callable[[str], bool] | None = None,
        renamed: Mapping[str, str] | None = None,
        others_as_text: bool = False,
        times: Collection[str] = (),
        time_unit: str = "s",
        spelled: Collection[str] = (),
    ) -> Sheet:
        """Read from the first line that names all `required` columns, or one of each tuple among them.

        The `text` columns are kept as text, and `numbers` as numbers. None means all columns.
        `renamed` maps a name to the lower-case heading that the file has for it. Empty rows are skipped.
        Those of the `numbers` that are `times` become seconds. A bare number there is in `time_unit`.
        A heading that spells one of the required, `text` or `spelled` names gets that name.
        """
        choices = [(names,) if isinstance(names, str) else names for names in required]
        source = Source(path, choices, {*chain(*choices), *(text or ()), *spelled}, renamed or {})
        filled: dict[str, bool] = {}
        words: dict[str, dict[str, int]] = defaultdict(dict)
        # A bytearray grows in place, where joining the blocks would need the memory twice.
        lines = bytearray()
        codes, values, marks = (defaultdict[str, bytearray](bytearray) for _ in range(3))
        for block in _blocks(source):
            lines.extend(block.index.to_numpy(np.uint32).data)
            for name, column in block.items():
                found, at = column.cat.categories, column.array.codes
                filled[name] = filled.get(name, False) or bool((column != "").any())
                is_number = numbers(name) if callable(numbers) else numbers is None or name in numbers
                if text is None or name in text or (others_as_text and not is_number):
                    known = [words[name].setdefault(word, len(words[name])) for word in found.tolist()]
                    codes[name].extend(np.array(known, np.int32)[at].data)
                if is_number:
                    both = _parse_times(found, time_unit) if name in times else _parse_numbers(found)
                    for store, parsed in zip((values, marks), both, strict=True):
                        store[name].extend(parsed[at].data)
        if not lines:
            raise UserError(f"{path}: there are no rows under the header")
        cells = {
            name: pd.Categorical.from_codes(np.frombuffer(codes.pop(name), np.int32), list(known))
            for name, known in words.items()
        }
        return cls(
            *(source, filled, np.frombuffer(lines, np.uint32), pd.DataFrame(cells, copy=False)),
            {name: np.frombuffer(data, np.float64) for name, data in values.items()},
            {name: np.frombuffer(data, np.uint8) for name, data in marks.items()},
            _times=times,
        )

    def take(self, rows: np.ndarray) -> Sheet:
        """The rows at some positions."""
        text = {name: column.array[rows].remove_unused_categories() for name, column in self.text.items()}
        return replace(
            self,
            lines=self.lines[rows],
            text=pd.DataFrame(text, copy=False),
            _values={name: values[rows] for name, values in self._values.items()},
            _marks={name: marks[rows] for name, marks in self._marks.items()},
            _origins={name: origins[rows] for name, origins in self._origins.items()},
        )

    def stack(self, key: str, columns: Mapping[str, Mapping[str, str]], keep_empty: bool) -> Sheet:
        """The long form of a wide table. `columns` gives each new column's present ones by their labels.

        A row becomes one for each label, which goes into the column `key`. Without `keep_empty`, only those
        that hold something are kept, and at least one.
        """
        labels = list(dict.fromkeys(chain(*columns.values())))
        kept = np.full((len(self.lines), len(labels)), keep_empty)
        for own in columns.values():
            for at, label in enumerate(labels):
                if label in own:
                    kept[:, at] |= self._present(own[label])
        kept[:, 0] |= ~kept.any(axis=1)
        rows, codes = np.nonzero(kept)
        places = np.split(np.argsort(codes, kind="stable"), kept.sum(axis=0).cumsum()[:-1])

        def gather(own: Mapping[str, str], cells: Mapping[str, Any], empty: np.generic) -> np.ndarray:
            gathered = np.full(len(rows), empty, object if empty == "" else empty.dtype)
            for label, at in zip(labels, places, strict=True):
                if label in own:
                    gathered[at] = np.asarray(cells[own[label]])[rows[at]]
            return gathered

        wide = {column for own in columns.values() for column in own.values()}
        long = self._without(wide).take(rows)
        long.filled.update(dict.fromkeys([key, *columns], True))
        long.text[key] = pd.Categorical.from_codes(codes, labels)
        for name, own in columns.items():
            first = next(iter(own.values()))
            long._origins[name] = pd.Categorical([own.get(label, first) for label in labels])[codes]
            if first in self._values:
                long._values[name] = gather(own, self._values, np.float64("nan"))
                long._marks[name] = gather(own, self._marks, np.uint8(_EMPTY))
            else:
                long.text[name] = pd.Categorical(gather(own, self.text, np.str_("")).astype(str))
        return long

    def _present(self, column: str) -> np.ndarray:
        if column in self._values:
            return ~np.isnan(self._values[column])
        return (self.text[column] != "").to_numpy()

    def _without(self, columns: Collection[str]) -> Sheet:
        return replace(
            self,
            filled={name: filled for name, filled in self.filled.items() if name not in columns},
            text=self.text[[name for name in self.text if name not in columns]],
            _values={name: values for name, values in self._values.items() if name not in columns},
            _marks={name: marks for name, marks in self._marks.items() if name not in columns},
        )

    @property
    def path(self) -> Path:
        return self.source.path

    def numbers(self, column: str) -> np.ndarray:
        """A column as floats, with a decimal point or a decimal comma. An empty cell is NaN."""
        values, marks = self._values[column], self._marks[column]
        kind = "a time such as 65.5, 1:05.5 or 500 ms" if column in self._times else "a number"
        self.refuse(np.isinf(values), column, f"is not {kind}")
        if (point := marks == _POINT).any():
            cause = f"has a decimal comma, but line {self.lines[point.argmax()]} has a decimal point"
            self.refuse(marks == _COMMA, column, cause)
        return values

    def parsed(self, column: str) -> np.ndarray:
        """Like `numbers`, unchecked: what is no number is infinite."""
        return self._values[column]

    def refuse_empty(self, column: str) -> None:
        """Raise a `UserError` for the first empty cell of a column."""
        empty = self.text[column] == "" if column in self.text else self._marks[column] == _EMPTY
        self.refuse(empty, column, "is empty")

    def refuse(self, wrong: np.ndarray | pd.Series, column: str, cause: str) -> None:
        """Raise a `UserError` for the first row where `wrong`, which covers all rows, is set."""
        if wrong.any():
            line, more = int(self.lines[wrong.argmax()]), int(wrong.sum()) - 1
            # The text of numbers is too large to keep, so it is read again.
            row = next(block.loc[line] for block in _blocks(self.source) if line in block.index)
            if column in self._origins:
                column = self._origins[column][wrong.argmax()]
            heading = self.source.renamed.get(column, column)
            message = f"{self.path}, line {line}: {heading} {row[column]!r} {cause}"
            if more:
                message += f" (and {more} more)"
            label = next(cell for cell in row if cell)
            if ADVICE not in cause and is_summary(label) and (row == "").any():
                message += f". The row {label!r} {ADVICE}"
            raise UserError(message)


def csv_text(table: pd.DataFrame) -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def safe(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value

    texts = (name for name in table if not pd.api.types.is_numeric_dtype(table[name]))
    table = table.copy()
    for name in texts:
        table[name] = table[name].map({value: safe(value) for value in table[name].dropna().unique()})
    # Python writes the same digits as NumPy, in two thirds of the time.
    table = table.astype(dict.fromkeys(table.select_dtypes("float64"), object))
    return table.rename(columns=safe).to_csv(index=False, lineterminator="\n")


def unguarded(text: str) -> str:
    """`text` without the apostrophe that `csv_text` adds."""
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA) else text


def recode(column: pd.Series, change: Callable[[str], str | None]) -> pd.Series:
    """Apply `change` to each distinct text of a categorical column. The new codes sort as the texts do."""
    changed = pd.Categorical([change(word) for word in column.cat.categories.tolist()])
    return pd.Series(changed[column.array.codes], column.index, copy=False)


def one_spelling(column: pd.Series, numeric: bool = False) -> pd.Series:
    """Texts that differ only in case, Unicode form or a final period, as the first is spelled.

    If `numeric`, so are equal numbers such as 1 and 1.0.
    """

    def plain(text: str) -> object:
        number = pd.to_numeric(folded(text).replace(",", "."), errors="coerce") if numeric else np.nan
        return folded(text).rstrip(".") if np.isnan(number) else number

    column, first = recode(column, unguarded), dict[object, str]()
    for text in column.unique():
        first.setdefault(plain(text), text)
    return recode(column, lambda text: first.get(plain(text), text))


def _parse_numbers(text: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Each text's value, which is NaN if absent and infinite if it is no number, and what it holds."""
    if not "".join(text.tolist()).isascii():
        text = text.str.translate(_PLAIN_DIGITS)
    comma, point = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
    plain = text.str.replace(",", ".", regex=False)
    values = np.array(pd.to_numeric(plain, errors="coerce"), float)
    odd = ~np.isfinite(values)
    # Some exports put the minus sign last.
    values[odd] = pd.to_numeric(plain[odd].str.replace(r"^([\d.]+)-$", r"-\1", regex=True), errors="coerce")
    odd = ~np.isfinite(values)
    values[odd] = np.where(text[odd].str.lower().isin(_ABSENT), np.nan, np.inf)
    return values, (comma * _COMMA + point * _POINT + (text == "") * _EMPTY).astype(np.uint8)


def _parse_times(text: pd.Index, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Like `_parse_numbers`, in seconds."""
    values, marks = _parse_numbers(text)
    written_out = np.isinf(values)
    values *= unit_seconds(unit)
    values[written_out] = [parse_duration(each) for each in text[written_out]]
    return values, marks


def _blocks(source: Source) -> Iterator[pd.DataFrame]:
    """The rows that are not empty, some at a time, as stripped categorical text indexed by line."""
    if source.path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _Reader(source, _only_sheet(source))
    else:
        with open_text(source.path) as file:
            yield from _Reader(source, file)


def _only_sheet(source: Source) -> TextIO:
    """The text of the one sheet of a workbook that has the header."""
    sheets = {name: io.StringIO(text) for name, text in read_sheets(source.path).items()}
    names = [name for name, text in sheets.items() if _headers(source, text)]
    if len(names) > 1:
        raise UserError(
            f"{source.path}: the sheets {' and '.join(map(repr, names))} each hold such a table. Keep one, "
            "or put their rows together."
        )
    return sheets[names[0]] if names else io.StringIO()


class _Reader:
    """An open file, and the number of the last line that was read."""

    def __init__(self, source: Source, file: TextIO) -> None:
        self.path, self.file = source.path, file
        self.line, self.separator, header = _find_header(source, file)
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise UserError(f"{self.path}, line {self.line}: the column {repeated[0]!r} appears twice")
        self.fields = len(header)
        self.width = max(index for index, name in enumerate(header) if name) + 1
        self.names = [name or f"_{n}" for n, name in enumerate(header[: self.width], 1)]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        while text := self.file.read(_BLOCK_CHARACTERS) + self.file.readline():
            lines = text.count("\n") + (not text.endswith("\n"))
            cells = self._quickly(text, lines)
            if cells is None:
                cells = self._row_by_row(text, lines)
            cells = pd.DataFrame({name: _stripped(cells[n]) for n, name in enumerate(self.names)})
            kept = _with_content(cells)
            if kept.all():
                yield cells
            elif kept.any():
                yield cells[kept].apply(lambda column: column.cat.remove_unused_categories())

    def _quickly(self, text: str, lines: int) -> pd.DataFrame | None:
        """The cells, if each line is one row that fits the header. Anything else needs `_row_by_row`."""
        if "\0" in text:
            return None
        # pandas takes the number of fields from the first row, and refuses longer ones.
        ruler = self.separator * (self.fields - 1) + "\n"
        try:
            cells = pd.read_csv(
                io.BytesIO((ruler + text).encode()),
                sep=self.separator,
                header=None,
                dtype="category",
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            ).iloc[1:]
        except pd.errors.ParserError:
            return None
        if len(cells) != lines or (cells.iloc[:, self.width :] != "").any(axis=None):
            return None
        self.line += lines
        return cells.set_axis(range(self.line - lines + 1, self.line + 1))

    def _row_by_row(self, text: str, lines: int) -> pd.DataFrame:
        """The cells of the rows that start in `text`. A quoted cell may go on in the file."""
        path, separator, width, start = self.path, self.separator, self.width, self.line
        reader = csv.reader(chain(io.StringIO(text), self.file), delimiter=separator, skipinitialspace=True)
        rows = {}
        try:
            while reader.line_num < lines:
                cells = next(reader)
                line, self.line = self.line + 1, start + reader.line_num
                if self.line > line and any(
                    c.partition("\n")[2].count(separator) >= width - 1 for c in cells
                ):
                    raise UserError(f"{path}, line {line}: a quote is not closed, and swallows later rows")
                if any(map(str.strip, cells[width:])):
                    raise UserError(
                        f"{path}, line {line}: more fields than the header's {width}. Name the extra column, "
                        f"or quote a value that holds a {separator!r}."
                    )
                # A tuple of text is one that the garbage collector stops visiting.
                rows[line] = (*cells[:width], *[""] * (width - len(cells)))
        except csv.Error as error:
            raise UserError(f"{path}, line {self.line + 1}: {error}") from error
        return pd.DataFrame(list(rows.values()), list(rows), dtype=str).astype("category")


def _clean(cell: str) -> str:
    return _NOISE.sub("", cell).strip()


def _stripped(column: pd.Series) -> pd.Series:
    words = column.cat.categories
    is_clean = words.str.strip().equals(words) and not _NOISE.search("".join(words.tolist()))
    return column if is_clean else recode(column, _clean)


def _with_content(cells: pd.DataFrame) -> np.ndarray:
    """Which rows have a letter or a digit. The others are empty, a rule of dashes, or a code fence."""
    found = np.zeros(len(cells), bool)
    for _, column in cells.items():
        if not found.all():
            holds = [any(map(str.isalnum, word)) for word in column.cat.categories.tolist()]
            found |= np.array(holds, bool)[column.array.codes]
    return found


def _headers(source: Source, file: TextIO) -> list[tuple[int, str, list[str]]]:
    """The number, separator and names of each early line that has the required columns."""
    found = []
    for number in range(1, _HEADER_LINES + 1):
        line = file.readline()[: csv.field_size_limit()]
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [source.name(cell) for cell in cells]
            if len(names) > 1 and all(set(choice) & set(names) for choice in source.required):
                found.append((number, separator, names))
    file.seek(0)
    return found


def _find_header(source: Source, file: TextIO) -> tuple[int, str, list[str]]:
    """Read up to the header: the first of the `_headers` with the most names, since a title may fit too."""
    if found := _headers(source, file):
        header = max(found, key=lambda each: sum(name.isidentifier() for name in each[2]))
        for _ in range(header[0]):
            file.readline()
        return header
    refuse_hollow(source.path)
    headings = ", ".join(
        " or ".join(repr(source.renamed.get(name, name)) for name in choice) for choice in source.required
    )
    raise UserError(
        f"{source.path}: needs a header with a column called exactly {headings}, within the first "
        f"{_HEADER_LINES} lines, and separated from the others by a comma, semicolon, tab or bar"
    )
