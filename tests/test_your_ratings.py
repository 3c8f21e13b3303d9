"""Every example of docs/your-ratings.md leads to a leaderboard."""

import csv
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from workbooks import write_xlsx

from helpers import command, tone

PAGE = (Path(__file__).parents[1] / "docs/your-ratings.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"`([\w.]+)`:\n\n```csv\n(.*?)```\n\n```sh\n(.*?)```", PAGE, re.DOTALL)
SPEAKERS = [f"s{number}" for number in range(1, 7)]


def test_every_command_of_the_page_belongs_to_an_example():
    assert len(EXAMPLES) == PAGE.count("```sh") == 7


@pytest.mark.parametrize(("name", "excerpt", "commands"), EXAMPLES, ids=[each[0] for each in EXAMPLES])
def test_an_example_gives_a_leaderboard(tmp_path, monkeypatch, capsys, no_figures, name, excerpt, commands):
    """The page shows the rows of one speaker, and each further speaker gets the same."""
    monkeypatch.chdir(tmp_path)
    Path("audio").mkdir()
    for number, speaker in enumerate(SPEAKERS):
        for clip, level in (("a", 0.3), ("b", 0.05)):
            sound = tone(2, level, 120 + 30 * number + 50 * level)
            soundfile.write(f"audio/{speaker}_{clip}.wav", sound, 16_000)
    shown = excerpt.splitlines()
    lines = [line for line in shown if "s1" not in line]
    lines += [line.replace("s1", speaker) for speaker in SPEAKERS for line in shown if "s1" in line]
    if name.endswith(".xlsx"):
        write_xlsx(Path(name), notes=[["about", "this study"]], ratings=list(csv.reader(lines)))
    else:
        Path(name).write_text("\n".join(lines))

    for line in commands.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line)
        in_this_process = ["--jobs", "1"] if arguments[0] == "run" else []
        status, _, errors = command(capsys, *arguments, *in_this_process)
        assert (program, status) == ("lubench", 0), errors

    out, methods = (arguments[arguments.index(option) + 1] for option in ("--out", "--methods"))
    scores = pd.read_csv(f"{out}/speaker_scores.csv").dropna(subset="value")
    assert set(scores["method"]) == set(methods.split(","))
    assert set(scores["speaker"]) == set(SPEAKERS)
    assert all(method in Path(out, "leaderboard.md").read_text("utf-8") for method in methods.split(","))
