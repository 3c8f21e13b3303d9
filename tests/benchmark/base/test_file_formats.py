"""Tables and configs in the encodings and formats that people save them in."""

import pandas as pd
import pytest
from workbooks import rows_of, write_xlsx

import lubench
from helpers import command, edit_table, study
from lubench import UserError

ENCODINGS = ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"]
SCORES = pd.DataFrame(
    [
        (name, seed, "uar", base + seed / 50)
        for name, base in (("Søren", 0.7), ("São", 0.6))
        for seed in range(3)
    ],
    columns=["method", "seed", "metric", "value"],
)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ratings_and_scores_in_any_usual_encoding(tmp_path, clips, encoding):
    (clips.parent / "audio/0.wav").rename(clips.parent / "audio/Søren Åå.wav")
    edit_table(clips, lambda t: t.replace({"audio/0.wav": "audio/Søren Åå.wav", "s1": "Zoë"}))
    clean = lubench.inspect("table", clips)
    clips.write_bytes(clips.read_bytes().decode().encode(encoding))
    assert (lubench.inspect("table", clips), clean["recordings"]) == (clean, 12)
    SCORES.to_csv(tmp_path / "s.csv", index=False, encoding=encoding)
    pd.testing.assert_frame_equal(lubench.compare(tmp_path / "s.csv"), lubench.compare(SCORES))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_config_in_any_usual_encoding(tmp_path, clips, encoding, no_figures):
    text = "description: Étude für Zoë.\nmethods:\n  constant:\ncorpora:\n  table:\n"
    (config := tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    study(tmp_path / "out", clips, methods=None, config=config, seeds=1)
    assert "Étude für Zoë" in (tmp_path / "out/leaderboard.md").read_text(encoding="utf-8")


def test_utf_8_that_is_unlike_prose_stays_utf_8(clips):
    clean = lubench.inspect("table", clips)
    clips.write_bytes(clips.read_text().replace("-", "\N{MINUS SIGN}").encode())
    assert lubench.inspect("table", clips) == clean


def test_a_folder_with_a_workbook_reads_as_its_csv(clips):
    clean, table = lubench.inspect("table", clips), pd.read_csv(clips)
    clips.unlink()
    rows = [["Ratings"], [], *rows_of(table)]
    book = write_xlsx(clips.with_suffix(".xlsx"), notes=[["about", "this file"]], ratings=rows)
    assert lubench.inspect("table", clips.parent) == clean
    rows[5][4] = "#DIV/0!"
    write_xlsx(book, ratings=rows)
    assert "line 6: arousal '#DIV/0!' is not a number" in lubench.inspect("table", book)["problems"][0]


def test_scores_in_a_workbook(tmp_path):
    book = write_xlsx(tmp_path / "s.XLSX", scores=SCORES)
    pd.testing.assert_frame_equal(lubench.compare(book), lubench.compare(SCORES))
    with pytest.raises(UserError, match="the sheets 'dev' and 'test' each hold"):
        lubench.compare(write_xlsx(book, dev=SCORES, test=SCORES))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("s.xlsx", b"PK\3\4 cut short", "cannot be read as a workbook"),
        ("s.ods", b"", "the file is empty"),
        ("s.csv", bytes(range(256)) * 9 + b"\x81", "not text"),
    ],
)
def test_an_unreadable_file_gets_one_message(tmp_path, capsys, name, content, words):
    (tmp_path / name).write_bytes(content)
    status, _, errors = command(capsys, "compare", tmp_path / name)
    assert (status, f"{name}: {words}" in errors) == (2, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: f"```csv\n{text}```\n",
        lambda text: text.replace("São", "\x1b[31mSão\x1b[0m", 1),
        lambda text: text.replace("São", "São\0", 1),
        lambda text: "uar.".join(text.rsplit("uar", 1)),
        lambda text: text.replace("\n", "\n---,---,---,---\n", 1),
        lambda text: text.replace("0.7", "\uff10.\uff17"),
    ],
)
def test_what_copying_adds_changes_nothing(tmp_path, change):
    (tmp_path / "s.csv").write_bytes(change(SCORES.to_csv(index=False)).encode())
    pd.testing.assert_frame_equal(lubench.compare(tmp_path / "s.csv"), lubench.compare(SCORES))
