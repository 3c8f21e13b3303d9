import errno
import os
import pickle
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import tone, training_fold
from lubench import Egemaps, Speech
from lubench.base.cache import DamagedCache
from lubench.base.errors import DiskFull
from lubench.datasets.synthetic import Synthetic
from lubench.datasets.table import Table
from lubench.tasks.dimensional.ceiling import best_scores


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def prepare(path=None):
    return training_fold(Table() if path else Synthetic(speakers=3, seconds=1), path)


def content(corpus):
    parts = corpus.rated, corpus.monitor, corpus.protocol.reported["test"]
    speeches = [recording.speech for part in parts for recording in part.recordings]
    arrays = [values.tobytes() for speech in speeches for values in (speech.samples(), Egemaps()(speech))]
    return [part.key for part in parts], arrays, corpus.protocol.source.corpus.notes, best_scores(parts[-1])


@pytest.mark.parametrize("generated", [False, True])
def test_each_truncated_file_is_named_once_and_rebuilt(cache, traces, caplog, generated):
    path = None if generated else traces
    whole = content(prepare(path))
    assert not caplog.messages
    folders = {file.parent for file in cache.rglob("*.data")}
    assert len(folders) >= 5
    for folder, suffix in product(sorted(folders), (".data", ".index")):
        file = max(folder.glob("*.data")).with_suffix(suffix)
        os.truncate(file, file.stat().st_size // 2)
        assert content(prepare(path)) == whole
        (message,) = caplog.messages
        assert message.startswith(f"{file.with_suffix('.data')}: this cache file or its index is damaged")
        caplog.clear()


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 8)])
def test_damage_in_mid_run_says_to_repeat_the_command(cache, damage):
    train = prepare().rated
    for file in (*cache.glob("shards/audio/*.data"), *cache.glob("shards/labels/*.data")):
        damage(file)
    for read in (train.recordings[0].speech.samples, train.examples, lambda: train.labels):
        with pytest.raises(DamagedCache, match=r"(audio|labels): .*Repeat the command"):
            read()


def test_samples_and_features_are_ordinary_arrays():
    speech = Speech.from_samples(tone(0.5))
    for read in (speech.samples, lambda *rows: Egemaps()(speech, *rows)):
        part = read(3, 7)
        assert type(part) is np.ndarray
        assert part.flags.owndata
        np.testing.assert_array_equal(part, read()[3:7])
        part[:] = 9
        assert (read(3, 7) != 9).any()


def test_examples_share_one_private_map_of_each_array(traces):
    train = prepare(traces).rated
    first, second = train.examples(), train.examples()
    assert len({id(example.labels.mean.base) for example in first}) == 1
    first[0].labels.mean[:] = 9
    for labels in (first[1].labels, second[0].labels, train.examples()[0].labels, train.labels):
        assert labels.mean.max() < 9


def test_a_partition_pickles_without_its_labels_or_truth():
    train = training_fold(Synthetic(speakers=3, seconds=8), None).rated
    labels = train.labels
    pickled = pickle.dumps(train)
    assert len(pickled) < min(labels.ratings.nbytes / 4, 2000)
    copy = pickle.loads(pickled)
    assert (copy.key, copy.sample(9).key) == (train.key, train.sample(9).key)
    np.testing.assert_array_equal(copy.examples()[0].labels.ratings, labels.ratings)
    assert train.recordings[0].truth is not None


def test_a_full_disk_is_not_blamed_on_the_corpus(cache, clips, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    for path in (clips, None):
        with pytest.raises(DiskFull, match="No space"):
            prepare(path)
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_a_cached_synthetic_corpus_needs_no_signal_processing():
    prepare()
    code = (
        "import sys; from pathlib import Path; from lubench.datasets.synthetic import Synthetic;"
        "Synthetic(speakers=3, seconds=1).load(Path());"
        "sys.exit(bool({'scipy.signal', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_table_is_read_again_only_if_it_or_its_audio_changed(traces, monkeypatch):
    first = content(prepare(traces))
    with monkeypatch.context() as patch:
        patch.setattr("lubench.datasets.table.Sheet", None)
        assert content(prepare(traces)) == first
    keys = {first[0][0]}
    soundfile.write(traces.parent / "audio/0.wav", tone(1.5), 16_000)
    keys.add(prepare(traces).rated.key)
    traces.write_text(traces.read_text().replace(",0.1,", ",0.15,"))
    keys.add(prepare(traces).rated.key)
    keys.add(training_fold(Table(scale=(-2, 2)), traces).rated.key)
    assert len(keys) == 4


@pytest.mark.parametrize("mean", ["plain", "evaluator-weighted"])
@pytest.mark.parametrize("corpus", ["clips", "traces"])
def test_small_batches_give_the_same_labels(request, tmp_path, monkeypatch, corpus, mean):
    path = request.getfixturevalue(corpus)
    whole = training_fold(Table(mean=mean), path).rated.key
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr("lubench.base.parallel.BATCH_RATINGS", 10)
    monkeypatch.setattr("lubench.base.tables._BLOCK_CHARACTERS", 900)
    assert training_fold(Table(mean=mean), path).rated.key == whole
