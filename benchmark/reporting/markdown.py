"""A document as Markdown, laid out so that it also reads well in a terminal."""

import re
import shutil
import sys
from collections.abc import Callable
from itertools import chain

from tabulate import tabulate

from .document import Cell, Document, Table

Text = Callable[[str], str]


def as_markdown(document: Document, width: int | None = None, text: Text | None = None) -> str:
    """A table wider than `width` characters is split. `text` takes the place of `escape`."""
    text = text or escape
    blocks = [f"# {text(document.title)}", text(document.description)]
    blocks += chain.from_iterable(_table(table, width, text) for table in document.tables)
    return "\n\n".join(filter(None, blocks)) + "\n"


def for_terminal(document: Document) -> str:
    """Markdown that fits the terminal, if there is one."""
    if not sys.stdout.isatty():
        return as_markdown(document)
    return as_markdown(document, shutil.get_terminal_size().columns, _printable)


def escape(text: str) -> str:
    """`text` as one line that Markdown shows literally. An underscore inside a word needs no escape."""
    return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", _printable(text))


def _printable(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _table(table: Table, width: int | None, text: Text) -> list[str]:
    blocks = [f"## {text(table.title)}"]
    for panel in table.panels:
        rows = [
            list(map(text, table.header)),
            *([_cell(cell, text) for cell in row] for row in panel.rows + panel.footer),
        ]
        blocks += [panel.title and f"### {text(panel.title)}", *_fit(rows, table.labels, width)]
        blocks.append(text(panel.leaders))
    return [*blocks, "\n".join(f"- {text(note)}" for note in table.notes)]


def _fit(rows: list[list[str]], labels: int, width: int | None) -> list[str]:
    """The table, or as many tables as `width` needs, each with the label columns."""
    for end in range(len(rows[0]), min(labels, len(rows[0]) - 1), -1):
        table = tabulate([row[:end] for row in rows], "firstrow", "github", disable_numparse=True)
        if width is None or table.index("\n") <= width:
            break
    rest = [row[:labels] + row[end:] for row in rows]
    return [table, *(_fit(rest, labels, width) if end < len(rows[0]) else [])]


def _cell(cell: Cell, text: Text) -> str:
    return " ".join(filter(None, [text(cell.text), cell.deviation and f"± {cell.deviation}", cell.mark]))
