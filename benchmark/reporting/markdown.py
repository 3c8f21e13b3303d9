"""A document as Markdown, laid out so that it also reads well in a terminal."""

import re
import shutil
import sys
from itertools import chain

from tabulate import tabulate

from lubench.reporting.document import Cell, Document, Table


def as_markdown(document: Document, width: int | None = None) -> str:
    """A table wider than `width` characters is split."""
    blocks = [f"# {escape(document.title)}", escape(document.description)]
    blocks += chain.from_iterable(_table(table, width) for table in document.tables)
    return "\n\n".join(filter(None, blocks)) + "\n"


def for_terminal(document: Document) -> str:
    """Markdown that fits the terminal, if there is one."""
    return as_markdown(document, shutil.get_terminal_size().columns if sys.stdout.isatty() else None)


def escape(text: str) -> str:
    """`text` as one line that Markdown shows literally. An underscore inside a word needs no escape."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", line)


def _table(table: Table, width: int | None) -> list[str]:
    blocks = [f"## {escape(table.title)}"]
    for panel in table.panels:
        rows = [
            list(map(escape, table.header)),
            *(list(map(_cell, row)) for row in panel.rows + panel.footer),
        ]
        blocks += [panel.title and f"### {escape(panel.title)}", *_fit(rows, table.labels, width)]
        blocks.append(escape(panel.ties))
    return [*blocks, "\n".join(f"- {escape(note)}" for note in table.notes)]


def _fit(rows: list[list[str]], labels: int, width: int | None) -> list[str]:
    """The table, or as many tables as `width` needs, each with the label columns."""
    for end in range(len(rows[0]), min(labels, len(rows[0]) - 1), -1):
        table = tabulate([row[:end] for row in rows], "firstrow", "github", disable_numparse=True)
        if width is None or table.index("\n") <= width:
            break
    rest = [row[:labels] + row[end:] for row in rows]
    return [table, *(_fit(rest, labels, width) if end < len(rows[0]) else [])]


def _cell(cell: Cell) -> str:
    return " ".join(filter(None, [escape(cell.text), cell.deviation and f"± {cell.deviation}", cell.mark]))
