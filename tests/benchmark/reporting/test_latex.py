import re
import shutil
import subprocess

import pytest

from helpers import NAMES
from lubench.reporting.document import Cell, Panel, Table
from lubench.reporting.latex import as_latex, escape

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs pdflatex and pdftotext"
)


def typeset(file):
    """The PDF's text without spaces, and the log. The default font draws an underscore as a rule."""
    options = "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"
    done = subprocess.run(["pdflatex", *options, file.name], cwd=file.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "-raw", file.with_suffix(".pdf"), "-"], text=True)
    return re.sub(r"\s", "", text), done.stdout


def test_the_report_compiles_and_fits_the_page(tmp_path, folder):
    for name in ("tables", "figures"):
        shutil.copytree(folder / name, tmp_path / name)
    text, log = typeset(tmp_path / shutil.copy(folder / "report.tex", tmp_path))
    assert "Overfull" not in log
    assert [name for name in NAMES[:3] if re.sub("[ _]", "", name) not in text] == []


def test_any_name_is_printed_with_booktabs_alone(tmp_path):
    printed = {
        "[1em]x": "[1em]x",
        "*a--b": "a--b",
        r"\input{x}%#$": r"\input{x}%#$",
        '"a|b"': '"a|b"',
        "β-模型\x00": "β-[U+6A21][U+578B][U+0000]",
        "!`~^ ąé": "!",
        "<Γ≤“x”—y>": "<Γ≤“x”—y>",
    }
    rows = [[Cell(name), Cell(str(n), n)] for n, name in enumerate([*printed, *"x" * 60])]
    tables = as_latex([Table("t", "a & b", ["[a]", "b"], [Panel("%", rows)], ["#1"])])
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    text, _ = typeset(tmp_path / "t.tex")
    assert [name for name in printed.values() if name not in text] == []
    assert "(continued)" in text


def test_every_character_compiles_without_any_package(tmp_path):
    lines = "\n\n".join(escape(f"x{chr(code)}x") for code in range(0x2800))
    assert lines.isascii()
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{lines}\end{{document}}")
    text, _ = typeset(tmp_path / "t.tex")
    assert "x[U+0416]x" in text
    assert "Missing character" not in (tmp_path / "t.log").read_text(errors="replace")
