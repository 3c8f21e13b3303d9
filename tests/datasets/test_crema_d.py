import numpy as np
import pytest
import soundfile

import lubench
from helpers import tone
from lubench import Caution, UserError
from lubench.data.partition import Partition
from lubench.datasets.crema_d import CremaD

VOTES = """"","A","D","F","H","N","S","fileName","numResponses"
"100001",2,0,0,1,0,0,"1055_IEO_ANG_HI",3
"100002",0,0,0,0,4,0,"1056_IEO_NEU_XX",4
"100003",0,1,1,0,0,1,"1074_IEO_SAD_LO",3
"100004",0,0,0,0,1,1,"1076_MTI_SAD_XX",2
"100005",0,0,0,0,1,1,"1002_TIE_SAD_XX",2
"200001",0,0,0,9,0,0,"1055_IEO_ANG_HI",9
"""


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "CREMA-D-master"
    (root / "processedResults").mkdir(parents=True)
    (root / "processedResults/tabulatedVotes.csv").write_text(VOTES)
    (root / "AudioWAV").mkdir()
    (root / "AudioWAV/._1055_IEO_ANG_HI.wav").write_text("resource fork")
    for n, name in enumerate(
        ["1055_IEO_ANG_HI.wav", "1056_IEO_NEU_XX.flac", "1074_IEO_SAD_LO.wav", "1076_MTI_SAD_XX.wav"]
    ):
        soundfile.write(root / "AudioWAV" / name, tone(0.2, pitch=100 + n), 16_000)
    return root


def test_voice_votes_become_ratings(tree):
    corpus = CremaD().load(tree.parent)
    assert [(r.speaker, r.partition) for r in corpus.recordings] == [
        ("1055", "train"),
        ("1056", "dev"),
        ("1074", "test"),
    ]
    np.testing.assert_allclose(corpus.recordings[0].ratings["arousal"].values, [[0.59, 0.59, 0.51]])
    np.testing.assert_allclose(corpus.recordings[2].ratings["valence"].values, [[-0.60, -0.64, -0.63]])
    assert corpus.left_out == {"silent clips": 1, "clips without an audio file": 1}
    assert set(corpus.cautions) == {Caution.DERIVED, Caution.INCOMPLETE}
    assert "2 .wav" in corpus.notes[0]


def test_a_clip_has_its_actors_attributes(tree):
    (tree / "VideoDemographics.csv").write_text(
        'ActorID,Age,Sex,Race,Ethnicity\n1055,51,"Male",Asian,Hispanic'
    )
    first, second, _ = CremaD().load(tree).recordings
    assert (first.attributes["gender"], first.attributes["age"]) == ("Male", "51")
    assert second.attributes == {"sentence": "IEO", "acted": "NEU", "level": "XX"}


def test_a_second_load_is_equal_and_follows_every_file(tree, monkeypatch):
    def content():
        corpus = CremaD().load(tree)
        ratings = [
            {t: (r.values.tolist(), r.raters) for t, r in e.ratings.items()} for e in corpus.recordings
        ]
        return vars(corpus) | {"recordings": [vars(e) | {"ratings": 0} for e in corpus.recordings]}, ratings

    seen = [content()]
    with monkeypatch.context() as patch:
        patch.setattr("lubench.datasets.crema_d.read_votes", None)
        assert content() == seen[0]
    for change in (
        lambda: (tree / "processedResults/tabulatedVotes.csv").write_text(
            VOTES.replace(",2,0,0,1,", ",1,0,0,2,")
        ),
        lambda: (tree / "VideoDemographics.csv").write_text(
            "ActorID,Age,Sex,Race,Ethnicity\n1055,5,Male,A,B"
        ),
        lambda: soundfile.write(tree / "AudioWAV/1056_IEO_NEU_XX.flac", tone(0.2, pitch=150), 16_000),
        lambda: soundfile.write(tree / "AudioWAV/1002_TIE_SAD_XX.wav", tone(0.2, pitch=170), 16_000),
        (tree / "AudioWAV/1074_IEO_SAD_LO.wav").unlink,
    ):
        change()
        assert content() not in seen
        seen.append(content())


def test_lfs_pointers_and_a_wrong_folder_are_explained(tree):
    with pytest.raises(UserError, match=r"no processedResults.*holds: 1055_IEO"):
        CremaD().load(tree / "AudioWAV")
    (tree / "AudioWAV/1055_IEO_ANG_HI.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="Git LFS pointer"):
        CremaD().load(tree)


def test_the_real_corpus_has_its_known_figures(real_data, tmp_path):
    corpus = CremaD().load(real_data / "crema-d")
    labels = Partition.prepare(corpus, corpus.recordings, 0.05, False).labels
    assert (len(labels), corpus.left_out) == (7441, {"silent clips": 1})
    assert [len({r.speaker for r in corpus.partition(p)}) for p in ("train", "dev", "test")] == [55, 18, 18]
    np.testing.assert_allclose(labels.mean.mean(0), [0.210, -0.236], atol=6e-4)
    np.testing.assert_allclose(labels.spread.mean(0), [0.221, 0.289], atol=6e-4)
    assert (labels.spread == 0).all(1).mean() == pytest.approx(0.051, abs=6e-4)

    data = {"crema-d": real_data / "crema-d"}
    scores = lubench.run("crema-d-cpu", data=data, methods=["constant"], seeds=1, out=tmp_path, quiet=True)
    found = scores.query("partition == 'test'").groupby("metric")["value"].agg(list)
    assert found["kl_gaussian"] + found["nll"] == pytest.approx([0.432, 0.535, 0.210, 0.522], abs=0.003)
