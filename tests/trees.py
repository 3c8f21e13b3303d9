"""Miniature copies of the published corpora, with their quirks. All values are invented."""

import numpy as np
import soundfile

#: A burst in the audio and a step in the ratings come this many seconds into every recording.
EVENT = 2.0


def write_audio(path, seconds, rate=16_000, channels=1, bursts=(EVENT,)):
    """Faint noise that no other file has, and a 40 ms burst at each time."""
    samples = np.random.default_rng(list(path.name.encode())).normal(
        0, 1e-3, (round(seconds * rate), channels)
    )
    for start in bursts:
        at = np.arange(round(start * rate), round((start + 0.04) * rate))
        samples[at, -1] = 0.8 * np.sin(2 * np.pi * 500 * at / rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    (path.parent / f"._{path.name}").write_bytes(b"\0\5\x16\7")


def write_text(path, lines, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(line + end for line in lines).encode())
    (path.parent / f"._{path.name}").write_bytes(b"\0\5\x16\7")


def edit(path, old, new):
    text = path.read_bytes().decode()
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode())


def burst_frame(recording):
    return np.abs(np.resize(recording.speech.samples(), (recording.speech.frames, 640))).sum(1).argmax()


def step_frame(trace):
    """The first frame that is nearer to the level after the step."""
    return int(np.argmax(trace > (np.nanmin(trace) + np.nanmax(trace)) / 2 + 1e-3))


RECOLA = {
    "AVEC 2016": ("recordings_audio", "ratings_individual", ["train_1", "train_2", "dev_1"], "test_1"),
    "AVEC 2018": ("recordings/audio", "labels/individual", ["train_1", "train_2", "dev_1"], "test_1"),
    "original": (
        "RECOLA-Audio-recordings/RECOLA-Audio-recordings",
        "RECOLA-Annotation/emotional_behaviour",
        ["P16", "P21", "P19", "P17"],
        "P99",
    ),
}


def write_recola(root, layout="AVEC 2016"):
    """Returns the raw traces [101, 6] from 0 s, by (stem, target)."""
    audio, labels, stems, unrated = RECOLA[layout]
    rng, times, traces = np.random.default_rng(0), np.arange(101) * 0.04, {}
    write_audio(root / audio / f"{unrated}.wav", 4)
    for stem in stems:
        write_audio(root / audio / f"{stem}.wav", 4, 44_100)
        for target in ("arousal", "valence"):
            values = (times[:, None] > EVENT + 1e-9) * rng.uniform(0.3, 0.5, 6) + rng.uniform(-0.3, 0.1, 6)
            traces[stem, target] = values = (values + rng.normal(0, 0.01, (101, 6))).round(3)
            rows = (
                ";".join([f"{time:.2f}", *map(str, row)]) for time, row in zip(times, values, strict=True)
            )
            write_text(
                root / labels / target / f"{stem}.csv", ["time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3", *rows], "\r\n"
            )
    write_text(root / "ratings_gold_standard/arousal/train_1.arff", ["@relation gold"])
    return traces


def write_msp(root, version="1.0"):
    """Returns the raw (times, ratings) by (part, target, rater). Each part lasts 12 s."""
    names = (
        ("Train", "Validation", "Test") if version == "1.0" else ("Train", "Development", "Test1", "Test2")
    )
    labels, rng = root / ("Time Labels" if version == "1.0" else "Time_Labels"), np.random.default_rng(0)
    conversations, parts, traces = [], [], {}
    for number, partition in enumerate(names):
        name, start = f"MSP-Conversation_{120 + number:04d}", 812.5 + 100.013 * number
        numbers = (1, 2, 10) if partition == "Train" else (1, 2)
        bursts = [12 * index + EVENT for index in range(len(numbers))]
        write_audio(
            root / f"Audio/{name}.wav", 12 * len(numbers), *((44_100, 2) if number % 2 else ()), bursts=bursts
        )
        conversations.append(f"{name};{start:.4f};{start + 12 * len(numbers):.4f}")
        for index, part in enumerate(numbers):
            parts.append(f"{name}_{part};{start + 12 * index:.4f};{start + 12 * index + 12:.4f}")
            for target in ("Arousal", "Valence", "Dominance") if partition != "Test2" else ():
                for rater in (7, 45, 46, 102)[(part + (target == "Valence")) % 2 :]:
                    times = np.cumsum(
                        rng.uniform(0.5, 1.5, 900) / (55 if rater == 45 else rng.uniform(5, 30))
                    )
                    times = times[(times < 12.1) & ~((times > 6) & (times < 7.5))].round(4)
                    values = (
                        60.0 * (times > EVENT) - rng.uniform(0, 30) + rng.normal(0, 1, len(times))
                    ).round(2)
                    traces[f"{name}_{part}", target.lower(), f"{rater:03d}"] = times, values
                    header = [f'"Key {n}","{n}"' if part == 2 else f"Key {n},{n}" for n in range(8)]
                    header.append('"%%%%%%","%%%%%%"' if part == 2 else "%%%%%%,%%%%%%")
                    third = ",0" if (part, rater, number) == (2, 46, 0) else ""
                    rows = (f"{time},{value}{third}" for time, value in zip(times, values, strict=True))
                    file = root / f"Annotations/{target}/{name}_{part}_{rater:03d}.csv"
                    write_text(file, [*header, *rows], "\r\n" if rater == 102 else "\n")
    write_text(
        root / "partitions.txt", [f"{c.split(';')[0]};{p}" for c, p in zip(conversations, names, strict=True)]
    )
    write_text(labels / "conversations.txt", conversations)
    write_text(labels / "conversation_parts.txt", parts[::-1])
    write_text(root / "Traces/Arousal/MSP-Conversation_0120_1.csv", ["not read"])
    return traces


MARKERS = ["CH1", "TNOSE", "Mou1"]
BLOCK = """[21.5000 - 24.2500]\t{}\tfru\t[2.0000, 3.5000, 3.0000]
C-E2:\tFrustration; Anger;\t()
C-E4:\tOther;\t(weary, flat; val 5)
C-E1:\tAnger;\t()
C-M1:\tSadness;\t()
A-E1:\tval 2; act 4; dom  3;\t()
A-E3:\tval {}; act 5; dom  ;\t(café)
A-E6:\tval 0; act 3.5; dom  1;\t()
A-M1:\tval 1.5; act 3; dom  2;\t(a remark)
"""


def write_iemocap(root):
    """Two dialogs to a session, each with an utterance by either actor. The valence of E3 is the session."""
    for session in range(1, 6):
        home = root / f"Session{session}"
        for dialog in (f"Ses0{session}F_script01_1b", f"Ses0{session}M_impro05a"):
            names = [f"{dialog}_F000", f"{dialog}_M012"]
            lines = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]", ""]
            write_text(
                home / f"dialog/EmoEvaluation/{dialog}.txt", lines + [BLOCK.format(n, session) for n in names]
            )
            write_text(home / f"dialog/EmoEvaluation/Attribute/{dialog}_e1_atr.txt", ["reversed"])
            for name in names:
                write_audio(home / f"sentences/wav/{dialog}/{name}.wav", 0.5, bursts=())
                if dialog != "Ses03M_impro05a":
                    rows = ["1 0.0083 1 2 3 NaN NaN NaN 7 8 9", "2 0.0167 1 2 3 4 5 6 7 8 9.5 "]
                    header = ["Frame# Time " + " ".join(MARKERS), "X01 Y01 Z01 X02 Y02 Z02 X03 Y03 Z03"]
                    write_text(home / f"sentences/MOCAP_rotated/{dialog}/{name}.txt", header + rows)


DEAM = "DEAM_Annotations/annotations/annotations per each rater/dynamic (per second annotations)"


def write_deam(root):
    """Ratings from 15 s that step at 17 s. Returns [raters, times] by (song, target)."""
    rng, traces = np.random.default_rng(0), {}
    for song in (2, 5, 1001, 2001):
        write_audio(root / f"DEAM_audio/MEMD_audio/{song}.mp3", 20, 44_100, 2, bursts=(16.76,))
        for target in ("arousal", "valence"):
            raters, times = (
                4 - (target == "valence" and song > 1000),
                10 - (target == "valence" and song > 2000),
            )
            stamps = 15_000 + 500 * np.arange(times)
            traces[str(song), target] = values = (
                0.5 * (stamps >= 17_000) + rng.uniform(-0.5, 0.3, (raters, 1))
            ).round(2)
            ids = ["WorkerId,", *(f"w{n}," for n in range(raters))] if song > 1000 else [""] * (raters + 1)
            rows = [[f"sample_{stamp}ms" for stamp in stamps], *values]
            lines = (name + ",".join(map(str, row)) for name, row in zip(ids, rows, strict=True))
            write_text(root / DEAM / target / f"{song}.csv", lines)
    return traces
