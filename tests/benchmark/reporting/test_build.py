import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import lubench
from helpers import NAMES, TINY, command, entries, study
from lubench import UserError


def test_every_figure_is_there_as_pdf_and_png(folder):
    names = sorted(file.stem for file in folder.glob("figures/*.png"))
    assert names == sorted(file.stem for file in folder.glob("figures/*.pdf"))
    kinds = "cross-corpus raters grid scores significance kl-by-epoch traces calibration"
    kinds += " label-spread kl-analysis time"
    assert [kind for kind in kinds.split() if not any(name.startswith(kind) for name in names)] == []
    assert not any(b"/Type3" in file.read_bytes() for file in folder.glob("figures/*.pdf"))


def test_every_table_and_figure_is_protected_before_training(tmp_path, folder):
    for file in (*folder.glob("tables/*"), *folder.glob("figures/*.pdf")):
        mine = tmp_path / file.name / file.relative_to(folder)
        mine.parent.mkdir(parents=True)
        mine.write_text("my work")
        with pytest.raises(UserError, match=file.name):
            lubench.merge([folder], tmp_path / file.name)


def test_every_table_of_scores_states_how_it_was_made(folder):
    tables = [f for f in folder.glob("tables/*.tex") if f.stem not in ("time", "settings")]
    assert {file.stem.split("-")[0] for file in tables} == {"leaderboard", "conditions", "cross"}
    for file in tables:
        for words in (
            "Welch",
            "Holm",
            "over seeds (n = 3)",
            "Selection:",
            "Budget:",
            "Trained on",
            "Scored on",
        ):
            assert words in file.read_text(), (file.name, words)


def test_names_stay_text_in_markdown_and_csv(folder):
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse((folder / "leaderboard.md").read_text())
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert set(NAMES) <= {child.content for child in inline}
    for file in folder.glob("*.csv"):
        texts = set(pd.read_csv(file).select_dtypes(exclude="number").stack().map(str))
        assert not [text for text in texts if text.startswith(tuple("=+-@"))]
        assert {NAMES[0], "'=1+1"} <= texts


def test_a_failed_method_is_shown_and_denies_the_others_two_stars(folder):
    assert "broken (failed)" in (folder / "leaderboard.md").read_text()
    assert set(pd.read_csv(folder / "summary.csv")["mark"].dropna()) == {"*"}


def test_the_report_is_rebuilt_from_the_predictions_under_other_rules(tmp_path, folder, capsys, no_figures):
    out = shutil.copytree(folder, tmp_path / "out")
    (out / "figures/mine.png").touch()
    for file in (*out.glob("*.csv"), *out.glob("runs/*/*/weights.safetensors")):
        file.unlink()
    status, table, _ = command(capsys, "report", out, "--over", "speakers", "--correction", "none")
    assert (status, "paired over speakers at 0.05, with no correction" in table) == (0, True)
    assert (out / "scores.csv").read_text() == (folder / "scores.csv").read_text()
    tests = pd.read_csv(out / "significance.csv").dropna(subset="p")
    assert (set(tests["test"]), set(tests["n"]), tests["p"].equals(tests["p_adjusted"])) == (
        {"paired"},
        {2},
        True,
    )
    assert [file.name for file in out.glob("figures/*")] == ["mine.png"]

    (out / entries(out)[0]["predictions"]).write_bytes(b"cut")
    assert "is missing or damaged" in command(capsys, "report", out)[2]
    with pytest.raises(UserError, match=r"no plan\.json"):
        lubench.report(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()


def test_a_repeat_draws_again_only_if_something_changed(tmp_path, clips, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "lubench.reporting.build._illustrated", lambda *_: drawn.append(1) or {"report.html": ""}
    )
    for seeds, expected in ((1, 1), (1, 1), (2, 2)):
        study(tmp_path / "out", clips, seeds=seeds, figures=True)
        assert len(drawn) == expected
    study(tmp_path / "out", clips)
    assert not (tmp_path / "out/report.html").exists()


def test_report_keeps_a_whole_report_unless_the_rules_or_the_curves_change(tmp_path, clips, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "lubench.reporting.build._illustrated", lambda *_: drawn.append(1) or {"report.html": ""}
    )

    def is_rebuilt(**rules):
        drawn.clear()
        lubench.report(out, quiet=True, **rules)
        return bool(drawn)

    study(out := tmp_path / "out", clips, figures=True)
    tests = (out / "significance.csv").read_text()
    assert not is_rebuilt()
    (out / "significance.csv").unlink()
    assert is_rebuilt()
    assert (out / "significance.csv").read_text() == tests
    (out / entries(out)[0]["run"] / "curves.csv").write_text("epoch,loss\n1,0.5\n")
    assert [is_rebuilt(), is_rebuilt()] == [True, False]
    assert [is_rebuilt(correction="none"), is_rebuilt(over="speakers")] == [True, True]


def test_the_commands_that_only_report_do_not_load_torch():
    program = (
        "import sys; from lubench import compare, merge, report, score; "
        "from lubench.tasks.task import all_tasks; all_tasks(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_published_figures_stand_beside_ours_on_the_papers_partition(tmp_path, clips):
    scores = study(tmp_path, {"table:recola": clips}, ["t-lu"], seeds=1, report=["dev", "test"], **TINY)
    (table,) = re.findall(
        r"## Beside the published figures: (.*?)\n## ", (tmp_path / "leaderboard.md").read_text(), re.S
    )
    cells = [cell.strip() for cell in re.search(r"\| t-lu .*", table)[0].split("|")[2:-1]]
    ours = scores.query("partition == 'dev' and target == 'arousal'").set_index("metric")["value"]
    expected = [ours["ccc_mean"], 0.7665, ours["ccc_std"], 0.3752, ours["kl_gaussian"], ours["kl_t"], 0.2349]
    np.testing.assert_allclose(list(map(float, cells)), expected, atol=5e-4)
    assert table.startswith("recola, dev partition")
    assert "not measured here" in table
