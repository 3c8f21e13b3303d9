"""CREMA-D's tables: the vote counts, the single responses behind them, and the actors."""

from pathlib import Path

import numpy as np
import pandas as pd

from lubench import UserError
from lubench.kit import Findings, Sheet

#: The emotions, by the letters that the tables have for them.
EMOTIONS = {"a": "anger", "d": "disgust", "f": "fear", "h": "happy", "n": "neutral", "s": "sad"}
VOTES, RESPONSES, TIMINGS = "tabulatedVotes.csv", "finishedResponses.csv", "finishedEmoResponses.csv"
_ACTORS = [str(actor) for actor in range(1001, 1092)]
#: The columns that name one question in both tables of responses.
_QUESTION = ["sessionnums", "querytype", "questnum"]
_VOICE_ONLY = 1
_SLOW_MILLISECONDS = 10_000


def read_actors(path: Path | None) -> dict[str, dict[str, str]]:
    """Each actor's attributes, if the copy has the file."""
    if path is None:
        return {}
    names = {"sex": "gender", "age": "age", "race": "race", "ethnicity": "ethnicity"}
    text = Sheet.read(path, ["actorid", *names], ["actorid", *names], ()).text
    return {row["actorid"]: {new: row[old] for old, new in names.items()} for row in text.to_dict("records")}


def read_votes(path: Path) -> pd.DataFrame:
    """By the clip's stem: the voice-only votes for each emotion's letter, and the makers' mean `level`."""
    sheet = Sheet.read(path, ["filename", *EMOTIONS], text=["filename"])
    index = next(iter(sheet.filled))
    voice = sheet.numbers(index) // 100_000 == _VOICE_ONLY
    if not voice.any():
        raise UserError(f"{path}: no row's first column is in 100000 to 199999, which marks voice-only votes")
    counts = pd.DataFrame({emotion: sheet.numbers(emotion) for emotion in EMOTIONS})
    for emotion in EMOTIONS:
        sheet.refuse(voice & ~counts[emotion].isin(range(1000)), emotion, "is not a count of votes")
    stems = sheet.text["filename"].astype(str).str.upper()
    sheet.refuse(
        voice & ~stems.str[:4].isin(_ACTORS), "filename", "does not start with an actor, 1001 to 1091"
    )
    sheet.refuse(voice & stems.where(voice).duplicated(), "filename", "has two rows of voice-only votes")
    levels = sheet.parsed("meanemoresp")[voice] if "meanemoresp" in sheet.filled else np.nan
    return counts[voice].astype(int).set_index(stems[voice]).assign(level=levels)


def counted_responses(votes: pd.DataFrame) -> pd.DataFrame:
    """A row for each counted vote, with its `clip` and `emotion`, in the order of `read_responses`."""
    counts = votes[list(EMOTIONS)].stack()
    return counts.index.repeat(counts).to_frame(index=False, name=["clip", "emotion"])


def read_responses(path: Path, timings: Path | None, votes: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """The responses behind `votes`: `clip`, `emotion`, `rater` and `level`, which is NaN where absent.

    A clip's rows are sorted by emotion. `UserError` is raised unless they add up to `votes`.
    """
    text, numbers = ["localid", "clipname", "respemo"], [*_QUESTION, "resplevel"]
    sheet = Sheet.read(path, [*text, *numbers], text, numbers)
    levels = sheet.parsed("resplevel")
    rows = pd.DataFrame(
        {
            "clip": sheet.text["clipname"].astype(str).str.upper(),
            "emotion": sheet.text["respemo"].astype(str).str.lower(),
            "rater": sheet.text["localid"].astype(str),
            "level": np.where((levels >= 1) & (levels <= 100), levels, np.nan),
        }
    )
    voice = sheet.numbers("querytype") == _VOICE_ONLY
    slow = voice & _questions(sheet).isin(_slow_questions(timings) if timings else [])
    unlisted = voice & ~slow & ~rows["clip"].isin(votes.index)
    kept = voice & ~slow & ~unlisted
    sheet.refuse(kept & ~rows["emotion"].isin(list(EMOTIONS)), "respemo", "is not A, D, F, H, N or S")
    sheet.refuse(kept & (rows["rater"] == ""), "localid", "is empty")
    _check_counts(rows[kept], votes, path, filtered=timings is not None)

    reasons = {"responses that took over 10 s": slow, f"responses to clips not in {VOTES}": unlisted}
    for reason, dropped in reasons.items():
        for clip in rows["clip"][dropped]:
            findings.leave_out(reason, clip)
    return rows[kept].sort_values(["clip", "emotion", "rater", "level"])


def check_levels(responses: pd.DataFrame, votes: pd.DataFrame, findings: Findings) -> None:
    """Count the absent levels, and note the clips whose mean level is not the makers'."""
    absent = responses["clip"][responses["level"].isna()]
    for clip in absent:
        findings.leave_out("intensities that are no number from 1 to 100", clip)
    means = responses.groupby("clip")["level"].mean().drop(absent)
    gaps = (means - votes["level"]).abs()
    # Half a point allows for a table that was saved with rounded numbers.
    differing = gaps.index[gaps > 0.5]
    if len(differing):
        findings.notes.append(
            f"The mean intensity is not that of {VOTES} for {len(differing):,} of the clips, such as "
            f"{differing[0]}."
        )


def _questions(sheet: Sheet) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([sheet.parsed(column) for column in _QUESTION])


def _slow_questions(path: Path) -> pd.MultiIndex:
    """The makers' filter. As in their script, a time that is no number is not slow."""
    sheet = Sheet.read(path, [*_QUESTION, "ttr"], (), [*_QUESTION, "ttr"])
    times = sheet.parsed("ttr")
    return _questions(sheet)[np.isfinite(times) & (times > _SLOW_MILLISECONDS)]


def _check_counts(responses: pd.DataFrame, votes: pd.DataFrame, path: Path, filtered: bool) -> None:
    expected = votes[list(EMOTIONS)].stack()
    found = responses.groupby(["clip", "emotion"]).size().reindex(expected.index, fill_value=0)
    wrong = expected.index[found != expected]
    if len(wrong):
        clip, emotion = wrong[0]
        advice = "Take the tables from one release." if filtered else f"The makers' filter needs {TIMINGS}."
        raise UserError(
            f"{path}: does not add up to {VOTES} for {len(wrong.unique(0)):,} of the clips. The votes for "
            f"{EMOTIONS[emotion]} in {clip} are {found[clip, emotion]} here and {expected[clip, emotion]} "
            f"there. {advice}"
        )
