import os
import time

import numpy as np
import pytest

import lubench
from helpers import command, run
from lubench.base.cache import CachedArray, read_bytes, write_bytes
from lubench.base.files import temporary_cache
from lubench.base.shard_files import Shard
from lubench.base.shards import batched_writes, close_shards
from lubench.datasets.table import Table
from lubench.tasks.loading import load_corpus

KEY = "0123456789abcdef" * 2


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def age(folder, days=31):
    """Let time pass, after which a new command starts."""
    for file in folder.rglob("*"):
        os.utime(file, (time.time() - days * 86_400,) * 2)
    close_shards(folder)


def put(folder, names, size=136):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(size))


def test_it_shows_the_size_and_removes_nothing(cache, capsys):
    assert command(capsys, "cache")[:2] == (0, f"The cache at {cache} is empty.\n")
    assert lubench.cache(prune=True).empty
    assert not cache.exists()
    write_bytes("old/entry", bytes(4968))
    age(cache)
    write_bytes("new/entry", bytes(1968))
    before = files(cache)
    assert lubench.cache().to_numpy().tolist() == [["new", 2, 2000, 0, 0], ["old", 2, 5000, 5000, 0]]
    status, output, _ = command(capsys, "cache")
    assert status == 0
    assert "all 4 7.0 kB 5.0 kB With --prune" in " ".join(output.split())
    assert files(cache) == before


def test_pruning_keeps_what_was_read_lately(cache, capsys):
    for name in ("read/entry", "unread/entry"):
        write_bytes(name, b"content")
    age(cache)
    read_bytes("read/entry")
    assert not lubench.cache(prune=True, days=32)["removed_bytes"].any()
    status, output, _ = command(capsys, "cache", "--prune")
    assert (status, "unread 0 0 bytes 39 bytes" in " ".join(output.split())) == (0, True)
    assert (read_bytes("read/entry"), read_bytes("unread/entry"), len(files(cache))) == (b"content", None, 2)
    write_bytes("unread/entry", b"again")
    assert read_bytes("unread/entry") == b"again"


def test_what_a_running_command_has_found_or_is_writing_stays(cache):
    (array := CachedArray("found/array", np.int8, (3,))).write([1, 2, 3])
    write_bytes("written/first", b"one")
    age(cache)
    assert array.is_ready()
    with batched_writes():
        write_bytes("written/second", b"two")
        with temporary_cache():
            write_bytes("new/entry", b"three")
            assert not lubench.cache(prune=True)["removed_bytes"].any()
            assert read_bytes("new/entry") == b"three"
    close_shards(cache)
    assert (array.read().tolist(), read_bytes("written/second")) == ([1, 2, 3], b"two")


@pytest.mark.parametrize("suffix", [".index", ".claim"])
def test_a_shard_that_comes_into_use_after_it_was_listed_stays(cache, suffix):
    write_bytes("things/entry", b"content")
    age(cache)
    (data,) = cache.rglob("*.data")
    data.with_suffix(suffix).touch()
    before = files(cache)
    assert not Shard(data.with_suffix("")).remove(time.time() - 86_400)
    assert files(cache) == before


@pytest.mark.parametrize("part", ["files", "tables", "hashes"])
def test_a_corpus_is_whole_after_any_part_was_pruned(cache, clips, part, caplog):
    def content():
        recordings = load_corpus("table", Table(), clips).corpus.recordings
        return [
            (r.id, r.speech.samples().tobytes(), r.ratings["arousal"].values.tobytes()) for r in recordings
        ]

    before = content()
    age(cache / "shards" / part)
    lubench.cache(prune=True)
    assert not files(cache / "shards" / part)
    assert (content(), caplog.messages) == (before, [])


def test_what_killed_commands_left_goes_once_it_is_old(cache):
    left = [f"shards/rbm/{KEY}.{suffix}" for suffix in ("data", "claim", "lock")]
    left += [f"temporary-a1b2c3d_/shards/audio/{KEY}.data", f"predict-a1b2c3d_/audio/{KEY}.f32"]
    put(cache, left)
    lubench.cache(prune=True)
    assert files(cache) == set(left)
    age(cache)
    assert lubench.cache(prune=True)["removed_bytes"].sum() == 5 * 136
    assert (files(cache), [each.name for each in cache.iterdir()]) == (set(), ["shards"])


def test_the_files_of_earlier_versions_go_at_once(cache):
    names = ["audio/{}.f32", "audio/.{}.tmp", "files/{}", "labels/{}.floored_spread", "scores/{}.json"]
    names += ["features/Egemaps-{0}/{0}.f32", "features/Mine-{}-clips/inputs.jsonl", "features/face/{}.f32"]
    names += ["tables/{0}-{0}.f32", "tables/{}.json", "rbm/{}.lock", "synthetic/{}.loc"]
    put(cache, [name.format(KEY) for name in names])
    assert lubench.cache().to_numpy().tolist() == [["earlier versions", 12, 12 * 136, 12 * 136, 0]]
    lubench.cache(prune=True)
    assert not list(cache.iterdir())


def test_other_files_stay(cache, tmp_path):
    names = ["notes.txt", "audio/{}.wav", "audio/mine/{}.f32", "files/{}", "labels/mine.mean", "mine/{}.data"]
    names += ["shards/audio/mine.data", "features/mine/{}.f32", "temporary-versions/paper.tex"]
    put(cache, [name.format(KEY) for name in names], size=99)
    put(elsewhere := tmp_path / "elsewhere", [f"{KEY}.f32", f"{KEY}.data"])
    for link in ("supplied", "shards/linked", "temporary-versions/shards"):
        (cache / link).symlink_to(elsewhere)
    (cache / f"audio/{KEY}.f32").symlink_to(elsewhere / f"{KEY}.f32")
    age(tmp_path)
    before = files(tmp_path)
    assert lubench.cache(prune=True).empty
    assert files(tmp_path) == before


def test_the_list_of_a_features_inputs_stays(cache):
    put(cache, [listing := f"shards/features/Mine-{KEY}/inputs.jsonl"])
    age(cache)
    lubench.cache(prune=True)
    assert files(cache) == {listing}


@pytest.mark.usefixtures("no_figures")
def test_more_runs_add_no_files(cache, clips, tmp_path):
    run(clips, tmp_path / "out", ["constant"], seeds=1)
    before = files(cache)
    run(clips, tmp_path / "out", ["constant"], seeds=3)
    assert files(cache) == before
    assert lubench.cache().set_index("part").loc["scores", "files"] == 2


def test_less_than_a_day_is_refused(capsys):
    write_bytes("things/entry", b"content")
    status, _, errors = command(capsys, "cache", "--prune", "--days", "0")
    assert (status, "at least 1" in errors, read_bytes("things/entry")) == (2, True, b"content")
