from pathlib import Path

import numpy as np
import pytest

from lubench import Adapter, Categories, Caution, Corpus, Ratings, Recording, Scheme, Speech
from lubench.kit import CorpusCache


class Stored(Adapter):
    name = "stored"

    def load(self, path: Path) -> Corpus:
        raise NotImplementedError


@pytest.mark.parametrize("rated", [True, False])
def test_votes_and_their_scheme_come_back_from_the_cache(tmp_path, rated):
    votes = [
        Categories({"r1": ("sad", "angry"), "r2": ()}, ("sad",)),
        Categories({"0": ("angry",)}, (), anonymous=True),
        Categories({}),
        None,
    ]
    ratings = {"arousal": Ratings([0.5, 1.0])} if rated else {}
    speech = Speech.from_samples(np.linspace(-0.1, 0.1, 800))
    recordings = [Recording(str(n), "s", None, speech, ratings, categories=v) for n, v in enumerate(votes)]
    scheme = Scheme({"sad": "sadness"}, "acted", 2, False, "A note.", {Caution.DERIVED: "Acted."})
    (tmp_path / "votes.csv").write_text(str(tmp_path))
    CorpusCache(Stored(), tmp_path, ["votes.csv"]).get(lambda: Corpus(recordings, True, scheme=scheme))

    restored = CorpusCache(Stored(), tmp_path, ["votes.csv"]).get(lambda: pytest.fail("read again"))

    assert [each.categories for each in restored.recordings] == votes
    assert restored.scheme == scheme
    assert next(iter(restored.scheme.cautions)) is Caution.DERIVED
