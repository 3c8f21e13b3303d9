"""What `table` refuses because it would leak or give a wrong number, and the settings that resolve it."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import lubench
from helpers import edit_table, study, tone


def inspect(path, **settings):
    return lubench.inspect("table", path, settings=settings) | {"settings": None}


def problem(path, **settings):
    return inspect(path, **settings)["problems"][0]


@pytest.mark.parametrize("heading", ["client_id", "Kürzel"])
def test_a_table_without_speakers_is_refused_and_the_likely_column_named(clips, heading):
    edit_table(clips, lambda t: t.drop(columns="partition"))
    clean = inspect(clips)
    edit_table(clips, lambda t: t.rename(columns={"speaker": heading}))
    assert inspect(clips, columns={"Speaker": heading}) == clean
    decoys = {"row_id": range(48), "clip_id": np.arange(48) // 4, "site": np.arange(48) // 16}
    edit_table(clips, lambda t: t.assign(**decoys, sentence=np.arange(48) // 4 % 8))
    assert f"`columns: {{speaker: {heading.lower()}}}`" in problem(clips)


def test_a_split_by_file_must_be_asked_for(clips):
    assert "has a speaker column" in problem(clips, columns={"speaker": "file"})
    edit_table(clips, lambda t: t.drop(columns="speaker"))
    assert inspect(clips)["problems"] == []
    edit_table(clips, lambda t: t.drop(columns="partition"))
    assert "there is no `speaker` column" in problem(clips)
    assert inspect(clips, columns={"speaker": "file"})["speakers"] == 12


def test_columns_renames_any_column(tmp_path, traces, no_figures):
    clean = study(tmp_path / "clean", traces, seeds=1)
    columns = {"file": "Audio Path", "time": "t", "arousal": "valence", "valence": "arousal", "rater": "who"}
    edit_table(traces, lambda t: t.rename(columns=columns))
    pd.testing.assert_frame_equal(study(tmp_path / "renamed", traces, seeds=1, columns=columns), clean)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"speaker": "nobody"}, "columns.speaker: unknown column 'nobody'"),
        ({"client_id": "speaker"}, "Put lubench's name first"),
        ({"arousal": "valence", "dominance": "valence"}, "given for two names"),
        ({"file": "path"}, "a column called exactly 'path'"),
    ],
)
def test_a_mistake_in_columns_is_named(clips, columns, words):
    assert words in problem(clips, columns=columns)


@pytest.mark.parametrize("cells", [1, 5, 15])
@pytest.mark.parametrize(
    ("low", "high", "code"),
    [(1, 7, -999), (1, 7, -99), (1, 7, -9), (1, 7, 99), (1, 7, 999), (1, 7, 77), (-1, 1, -9), (0, 100, -99)],
)
def test_a_code_for_an_absent_rating_is_refused_until_it_is_declared(clips, low, high, code, cells):
    values = np.resize(np.linspace(low, high, 7), 48)
    coded = np.isin(np.arange(48), 2 + 3 * np.arange(cells))
    edit_table(clips, lambda t: t.assign(arousal=np.where(coded, np.nan, values)))
    expected = inspect(clips)["targets"]
    edit_table(clips, lambda t: t.assign(arousal=np.where(coded, code, values)))
    assert f"line 4: arousal '{code}.0' is far outside" in problem(clips)
    assert "`missing`" in problem(clips, scale=[min(low, -1), high])
    found = inspect(clips, missing=[code])
    assert (found["targets"], found["left_out"]) == (expected, {"ratings coded as missing": cells})
    assert inspect(clips, scale=[-1000, 1000])["problems"] == []


@pytest.mark.parametrize(
    "values",
    [
        [0] * 46 + [35, 100],
        [0] * 45 + [1, 2, 99],
        [0] * 47 + [100],
        [4] * 46 + [1, 7],
        [*range(10)] * 4 + [*range(93, 101)],
        np.round(np.geomspace(0.1, 100, 48)),
    ],
)
def test_a_skewed_scale_is_no_outlier(clips, values):
    edit_table(clips, lambda t: t.assign(arousal=values))
    assert inspect(clips)["problems"] == []


def test_the_raters_mean_is_no_rater(clips):
    edit_table(clips, lambda t: t.replace({"r3": "Max"}))
    assert inspect(clips)["raters"] == 4
    edit_table(clips, lambda t: t.replace({"Max": "Mean"}))
    assert "line 5: rater 'Mean' looks like a summary" in problem(clips)


def write_traces(folder, times):
    """Three recordings of 45 s. `times` has each one's times."""
    parts = []
    for number, own in enumerate(times):
        soundfile.write(folder / f"{number}.wav", tone(45, pitch=150 + 40 * number), 16_000)
        row = {"file": f"{number}.wav", "speaker": number, "time": own}
        parts.append(pd.DataFrame(row | {"arousal": np.sin(np.arange(len(own)))}))
    pd.concat(parts).to_csv(folder / "ratings.csv", index=False)
    return folder / "ratings.csv"


SECONDS = np.arange(1, 91) / 2


@pytest.mark.parametrize(
    ("factors", "unit"),
    [
        ([1 / 60] * 3, "minutes"),
        ([1, 1 / 60, 1], "minutes"),
        ([1 / 3600] * 3, "hours"),
        ([25] * 3, "frames"),
        ([1000] * 3, "milliseconds"),
        ([16_000] * 3, "samples"),
    ],
)
def test_times_in_another_unit_are_refused_by_its_name(tmp_path, factors, unit):
    path = write_traces(tmp_path, [factor * SECONDS for factor in factors])
    assert f"Times are in seconds, and these look like {unit}" in problem(path)


@pytest.mark.parametrize(
    "times", [[SECONDS[30:]] * 3, [SECONDS[40:43]] * 3, [SECONDS[:10]] * 3, [SECONDS, SECONDS, SECONDS[:2]]]
)
def test_a_stretch_may_be_all_that_is_rated(tmp_path, times):
    assert inspect(write_traces(tmp_path, times))["problems"] == []


def test_an_empty_last_rating_says_that_only_the_start_is_rated(tmp_path):
    path = write_traces(tmp_path, [[0.5, 1, 45]] * 3)
    edit_table(path, lambda t: t.assign(arousal=t["arousal"].where(t["time"] < 45)))
    assert inspect(path)["problems"] == []
