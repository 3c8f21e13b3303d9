import re
from pathlib import Path

import numpy as np

from lubench import Corpus, Recording, Scheme, Speech, UserError
from lubench.kit import (
    Exclusions,
    Findings,
    Release,
    Targets,
    Tree,
    audio_files,
    audio_of,
    count_unrated,
    folded,
    read_text,
    subfolders,
)

from ._msp_labels import Response, clip_labels, means, parse_response

CLASSES = ("angry", "sad", "happy", "neutral")
SCHEME = Scheme({word: word for word in CLASSES})
TOP, SESSIONS, UTTERANCES = 5, 6, 8_438
SCENARIOS = {"P": "preparation", "R": "read", "S": "improvised", "T": "target"}
_HEAD = re.compile(r"\s*(?:UTD|MSP)-IMPROV-([^;]*?)\.(?:avi|wav)\s*;", re.IGNORECASE)
_NAME = re.compile(r"MSP-IMPROV-S\d+[A-Z]-(?P<speaker>[FM]\d+)-(?P<scenario>[PRST])-\w+")


class MspImprov(Release):
    """MSP-IMPROV: acted dialogues of twelve speakers, with each crowd rater's dimensions and emotion."""

    name = "msp-improv"
    licence = "An academic licence from the MSP laboratory"
    source = "https://lab-msp.com/MSP/MSP-Improv.html"
    citation = (
        "Busso, Parthasarathy, Burmania, AbdelWahab, Sadoughi, Mower Provost: MSP-IMPROV: An acted corpus of "
        "dyadic interactions to study emotion perception. IEEE Transactions on Affective Computing 8(1), 2017"
    )

    targets: Targets = ["arousal", "valence"]

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "MSP-IMPROV"), Findings()
        # Some copies misspell it.
        file = tree.find_file("Evaluation.txt") or tree.find_file("Evalution.txt")
        file = file or tree.refuse("Evaluation.txt")
        blocks, audio = _read_blocks(file, excluded, findings), _audio(tree)
        count_unrated(audio, [folded(name) for name in blocks], excluded, findings)
        findings.notes.append("Ratings are mapped from 1 to 5 to -1 to 1.")
        scales: dict[str, tuple[int, int]] = dict.fromkeys(self.targets, (1, TOP))
        if "arousal" in scales and blocks:
            with findings.catching():
                scales["arousal"] = _arousal_scale(file, blocks, findings)

        def read(name: str, own: Findings) -> Recording | None:
            parts = _NAME.fullmatch(name)
            if parts is None:
                raise UserError(f"{file}: {name} is not named like MSP-IMPROV-S01A-F01-P-FM01")
            if not blocks[name]:
                own.leave_out("utterances without ratings", name)
                return None
            speaker, speech = parts["speaker"], Speech.from_file(audio_of(name, audio, path))
            ratings, votes = clip_labels(name, blocks[name], scales, own)
            attributes = {
                "session": str(int(speaker[1:])),
                "gender": "female" if speaker[0] == "F" else "male",
                "scenario": SCENARIOS[parts["scenario"]],
            }
            return Recording(name, speaker, None, speech, ratings, categories=votes, attributes=attributes)

        recordings = list(filter(None, findings.each(read, sorted(blocks))))
        findings.expect(len(recordings), UTTERANCES, "utterances")
        expected = {"utterances": (len(recordings), f"{UTTERANCES:,}")}
        return findings.corpus(recordings, True, expected=expected, scheme=SCHEME)


def _read_blocks(file: Path, excluded: Exclusions, findings: Findings) -> dict[str, list[Response]]:
    """Each utterance's responses, by the name of its audio."""
    numbered: list[tuple[int, str, list[tuple[int, str]]]] = []
    in_block = False
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if head := _HEAD.match(line):
            numbered.append((number, f"MSP-IMPROV-{head[1].upper()}", []))
            in_block = True
        elif line.strip() and in_block:
            numbered[-1][2].append((number, line))
        elif line.strip():
            raise UserError(f"{file}, line {number}: a block must start with a name such as UTD-IMPROV-*.avi")
        elif in_block and numbered[-1][2]:
            in_block = False
    blocks: dict[str, list[Response]] = {}
    for start, name, lines in numbered:
        # The user may know it by either name.
        if excluded(name) or excluded(name.replace("MSP", "UTD", 1)):
            findings.leave_out("excluded utterances", name)
            continue
        responses = []
        for number, line in lines:
            try:
                responses.append(parse_response(line, CLASSES, TOP))
            except UserError as error:
                findings.problems.append(f"{file}, line {number}: {error}")
        if blocks.setdefault(name, responses) is not responses:
            findings.problems.append(f"{file}, line {start}: {name} has a second block")
    return blocks


def _audio(tree: Tree) -> dict[str, Path]:
    """The audio files under `session1/S01A/P` and the like, where videos may lie too."""
    sessions = [tree.find(f"Audio/session{n}") or tree.find(f"session{n}") for n in range(1, SESSIONS + 1)]
    if not any(sessions):
        tree.refuse("session1")
    sentences = [folder for session in sessions if session for folder in subfolders(session)]
    listings = (audio_files(folder) for sentence in sentences for folder in subfolders(sentence))
    return {stem: file for each in listings for stem, file in each.items() if file.suffix.lower() != ".avi"}


def _arousal_scale(file: Path, blocks: dict[str, list[Response]], findings: Findings) -> tuple[int, int]:
    """The calmest and the most active rating. Public loaders disagree on them, so the votes decide."""
    levels = []
    for emotion in ("angry", "sad"):
        voted = [each for block in blocks.values() for each in block if each.emotion == emotion]
        levels.append(means(voted)[0] if voted else np.nan)
    angry, sad = levels
    if np.isnan(levels).any() or angry == sad:
        raise UserError(
            f"{file}: the direction of arousal is unknown, since it needs angry and sad votes that differ in "
            "arousal. Give the whole file, or leave arousal out of `targets`."
        )
    found = "reversed in the file, and is turned round" if angry < sad else "not reversed in the file"
    findings.notes.append(
        f"Arousal is {found}: there, angry votes have a mean of {angry:.2f} and sad ones of {sad:.2f}."
    )
    return (TOP, 1) if angry < sad else (1, TOP)
