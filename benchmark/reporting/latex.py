"""Tables as LaTeX floats that need only booktabs, and a document that shows them with the figures."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from pylatexenc.latexencode import unicode_to_latex

from .document import Cell, Document, Panel, Picture, Table

#: Characters that pylatexenc leaves unguarded, or that the default fonts would print wrongly.
_SYMBOLS = {
    # In braces, these start neither an optional argument nor a ligature.
    **{char: f"{{{char}}}" for char in "[]*-!?"},
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\`{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "→": r"$\rightarrow$",
    "†": r"$\dagger$",
}
#: What pylatexenc writes without a further package: ASCII, most of Latin-1, Greek and some punctuation.
_ENCODABLE = re.compile(r"(?![«»ÐÞðþ\xad\xb8\u03a2])[ -~¡-ÿłŁœŒ\u0391-\u03c9\u2013\u2014\u2018\u2019“”…≤≥]")
#: By combining character. pylatexenc lacks many accented letters.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
#: A float cannot break across pages, so a longer table goes on in another.
_MOST_ROWS = 40
#: About what fits across a two-column page.
_MOST_CHARACTERS = 135
_NEEDS = "% Needs \\usepackage{booktabs}. With graphicx, a table that is too wide shrinks to fit.\n"


def escape(text: str) -> str:
    """`text` as one line that LaTeX prints literally."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    plain = "".join(map(_character, line))
    # A lone hyphen needs no guard, and the source stays readable without it.
    return plain if "--" in line else plain.replace("{-}", "-")


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if _ENCODABLE.match(char):
        return unicode_to_latex(char)
    letter, *accents = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    code = f"{{[}}U+{ord(char):04X}{{]}}"
    # pdfLaTeX would stop at the character, and the Unicode engines have \Umathchar.
    return (
        f'\\ifdefined\\Umathchar\\symbol{{"{ord(char):X}}}\\else{code}\\fi{{}}'
        if char.isprintable()
        else code
    )


def as_latex(tables: Sequence[Table]) -> str:
    """Floats to `\\input`."""
    return _NEEDS + "\n".join(text for table in tables for text in _floats(table))


def as_article(document: Document, pictures: Sequence[Picture]) -> str:
    """A whole document, which reads `tables/` and `figures/`."""
    lines = [
        r"\documentclass[a4paper]{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        rf"\section*{{{escape(document.title)}}}",
        escape(document.description),
        # Floats stand where they are, since LaTeX can hold back only a few.
        r"\makeatletter",
        *(
            rf"\renewenvironment{{{kind}*}}[1][]{{\par\bigskip\noindent\minipage{{\linewidth}}"
            rf"\def\@captype{{{kind}}}}}{{\endminipage\par\bigskip}}"
            for kind in ("table", "figure")
        ),
        r"\makeatother",
        *(rf"\input{{tables/{table.name}}}" for table in document.tables),
    ]
    for picture in pictures:
        lines += [
            r"\begin{figure*}[tp]\centering",
            r"\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]"
            rf"{{figures/{picture.name}.pdf}}",
            rf"\caption{{{escape(f'{picture.title}. {picture.caption}')}}}\label{{fig:{picture.name}}}",
            r"\end{figure*}",
        ]
    return "\n".join([*lines, r"\end{document}", ""])


def _column_runs(table: Table) -> list[list[int]]:
    """The columns of each part of a table that would shrink too far as one."""
    widths = [
        max(len(head), max((len(cell.text) for cell in column), default=0) + len(deviation) + bool(deviation))
        + 2
        for head, column, deviation in zip(table.header, table.columns, table.deviations, strict=True)
    ]
    labels, rest = list(range(table.labels)), np.arange(table.labels, len(widths)).reshape(-1, table.together)
    room = max(_MOST_CHARACTERS - sum(widths[: table.labels]), _MOST_CHARACTERS // 3)
    parts = max(min(-(-sum(widths[table.labels :]) // room), len(rest)), 1)
    # The first part is the shorter, which keeps the paper's three metrics together.
    return [labels + sorted(run.ravel().tolist()) for run in np.array_split(rest[::-1], parts)[::-1]]


def _floats(table: Table) -> Iterator[str]:
    pages: list[list[Panel]] = [[]]
    for panel in table.panels:
        rows = panel.rows + panel.footer
        for start in range(0, len(rows), _MOST_ROWS):
            part = Panel(panel.title, rows[start : start + _MOST_ROWS])
            if sum(len(each.rows) for each in (*pages[-1], part)) > _MOST_ROWS:
                pages.append([])
            pages[-1].append(part)
    for page, (columns, panels) in enumerate(product(_column_runs(table), pages)):
        caption = rf"\caption{{{escape(table.title)}{' (continued)' * bool(page)}.}}"
        yield "\n".join(
            [
                r"\begin{table*}[tp]",
                r"\centering",
                rf"\addtocounter{{table}}{{-1}}{caption}"
                if page
                else rf"{caption}\label{{tab:{table.name}}}",
                r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
                r"\sbox0{%",
                *_tabular(table, columns, panels),
                r"}\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
                r"\usebox0\par\smallskip",
                r"\begin{minipage}{\linewidth}\scriptsize",
                *map(escape, ["The notes are under the first part."] if page else table.typeset_notes),
                r"\end{minipage}",
                r"\end{table*}",
                "",
            ]
        )


def _tabular(table: Table, columns: list[int], panels: list[Panel]) -> Iterator[str]:
    marked = [any(cell.mark for cell in column) for column in table.columns]
    # A list of names may be long, and wraps.
    kinds = [
        "p{9cm}" if any(len(c.text) > 70 for c in each) else "l" for each in table.columns[: table.labels]
    ]
    heads = [escape(head) for head in table.header[: table.labels]]
    heads += [rf"\multicolumn{{1}}{{c}}{{{escape(table.header[at])}}}" for at in columns[table.labels :]]
    yield rf"\begin{{tabular}}{{{''.join(kinds)}{'r' * (len(columns) - table.labels)}}}"
    yield r"\toprule"
    yield " & ".join(heads) + r" \\"
    for panel in panels:
        yield r"\midrule"
        if panel.title:
            yield rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{escape(panel.title)}}}}} \\"
        # Rows that share their first label are compared with each other, and stand together.
        grouped = not any(row[0].method for row in panel.rows) and table.labels < len(table.header)
        for before, row in zip(panel.rows[:1] + panel.rows, panel.rows, strict=False):
            if grouped and row[0] != before[0]:
                yield r"\addlinespace"
            yield " & ".join(_cell(row[at], table.deviations[at], marked[at]) for at in columns) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _cell(cell: Cell, deviation: str, marked: bool) -> str:
    """Padded for the column's longest `deviation` and its marks, so that the decimal points line up."""
    text = escape(cell.text)
    if cell.value is not None:
        text = text.replace("-", "$-$")
    if cell.contender:
        text = rf"\textbf{{{text}}}" if cell.best else rf"\underline{{{text}}}"
    if deviation:
        shown = rf"\,\scriptsize$\pm${cell.deviation or deviation}"
        text += f"{{{shown}}}" if cell.deviation else rf"\phantom{{{shown}}}"
    return text + (rf"\makebox[0.9em][l]{{{cell.mark and f'$^{{{cell.mark}}}$'}}}" if marked else "")
