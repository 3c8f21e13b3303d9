import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from lubench.base.cache import CachedArray, read_bytes, read_versions, write_bytes
from lubench.base.parallel import in_threads
from lubench.base.shards import ShardFolder, batched_writes, close_shards

WRITER = """
import os, signal, sys
from pathlib import Path
from lubench.base.shards import ShardFolder

folder = ShardFolder(Path(os.environ["LUBENCH_CACHE"]), "things")
for number in range(*map(int, sys.argv[1:3])):
    folder.append(f"things/{number}", [str(number).encode() * 50])

def fatal():
    yield b"half of an entry"
    os.kill(os.getpid(), signal.SIGKILL)

if "die" in sys.argv:
    folder.append("things/torn", fatal())
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def writer(*arguments):
    return subprocess.Popen([sys.executable, "-c", WRITER, *map(str, arguments)])


def files(cache):
    return [file for file in cache.rglob("*") if file.is_file()]


def test_processes_that_write_at_once_lose_nothing(cache):
    writers = [writer(start, start + 150) for start in (0, 100, 200)]
    assert [each.wait() for each in writers] == [0, 0, 0]
    assert [read_bytes(f"things/{n}") for n in range(350)] == [str(n).encode() * 50 for n in range(350)]
    assert len(files(cache)) <= 8


def test_later_commands_add_no_files(cache):
    for number in range(30):
        ShardFolder(cache, "things").append(f"things/{number}", [bytes([number])])
    assert [read_bytes(f"things/{number}") for number in range(30)] == [bytes([n]) for n in range(30)]
    assert len(files(cache)) == 2


def test_a_killed_writer_leaves_its_whole_entries_and_no_torn_one(caplog):
    assert writer(0, 3, "die").wait() == -signal.SIGKILL
    assert read_bytes("things/torn") is None
    write_bytes("things/torn", b"whole")
    assert [read_bytes(f"things/{name}") for name in (2, "torn")] == [b"2" * 50, b"whole"]
    assert not caplog.messages


@pytest.mark.parametrize("suffix", [".data", ".index"])
def test_a_shard_that_is_cut_anywhere_serves_only_what_was_written(cache, suffix):
    written = {f"things/{number}": bytes([number + 1]) * (7 * number) for number in range(4)}
    for name, content in written.items():
        write_bytes(name, content)
    (file,) = cache.rglob(f"*{suffix}")
    counts = []
    for size in reversed(range(file.stat().st_size + 1)):
        os.truncate(file, size)
        close_shards(cache)
        found = {name: content for name in written if (content := read_bytes(name)) is not None}
        assert found.items() <= written.items()
        counts.append(len(found))
    assert (counts[0], counts[1], counts) == (4, 3, sorted(counts, reverse=True))


def test_a_failed_write_leaves_no_trace(cache, caplog):
    def failing():
        yield b"half"
        raise KeyboardInterrupt

    folder = ShardFolder(cache, "things")
    with batched_writes():
        folder.append("things/first", [b"one"])
        with pytest.raises(KeyboardInterrupt):
            folder.append("things/second", failing())
    write_bytes("things/third", b"three")
    assert [read_bytes(f"things/{name}") for name in ("first", "second", "third")] == [b"one", None, b"three"]
    assert (len(files(cache)), caplog.messages) == (2, [])


def test_what_threads_wrote_is_published_when_they_end(cache):
    arrays = [CachedArray(f"things/{rows}", np.int16, (rows, 3)) for rows in range(40)]
    list(in_threads(lambda array: array.write(np.arange(3 * array.shape[0]).reshape(-1, 3)), arrays, least=4))
    close_shards(cache)
    for rows, array in enumerate(arrays):
        expected = np.arange(3 * rows).reshape(-1, 3)
        np.testing.assert_array_equal(array.open(), expected)
        np.testing.assert_array_equal(array.read(2, -1), expected[2:-1])


def test_every_version_of_a_name_is_kept():
    for content in (b"old", b"new"):
        write_bytes("things/name", content)
    assert (read_bytes("things/name"), list(read_versions("things/name"))) == (b"new", [b"new", b"old"])
