import pytest
import soundfile
import yaml

import lubench
from helpers import NAMES, Loudness, NoTracker, write_table
from lubench import RunsFailed
from lubench.methods.constant import Constant


class Epochs(Loudness):
    name = "epochs"

    def fit(self, train):
        super().fit(train)
        for epoch in (1, 2):
            train.end_epoch(epoch, 2, loss=1 / epoch)


class Broken(Constant):
    name = "broken"
    baseline = False

    def fit(self, train):
        raise ValueError(r"</p> 100% \broken{")


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    """A report with every kind of table and figure, and awkward names for its methods and a corpus."""
    root = tmp_path_factory.mktemp("report")
    write_table(root / "a", per_clip=False)
    write_table(root / "b", per_clip=True)
    for file in root.glob("b/audio/*"):
        soundfile.write(file, 0.8 * soundfile.read(file)[0], 16_000)
    methods = {name: {"method": "epochs", "noise": 0.01, "widening": 1.5 + n} for n, name in enumerate(NAMES)}
    config = {
        "description": NAMES[2],
        "report": "test",
        "corpora": {"recola": {"adapter": "table", "path": "a"}, NAMES[0]: {"adapter": "table", "path": "b"}},
        "methods": {"constant": {}, **methods, "epochs": {}, "broken": {}},
        "grid": {"test_corpus": "all", "raters": [4, 3], "noise": [0.02, 0.2], "widening": [1, 2]},
    }
    (root / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunsFailed):  # noqa: PT012
        patch.setattr("lubench.engine.runner.Tracker", NoTracker)
        lubench.run(root / "study.yaml", out=root / "out", plugins=[Epochs, Broken], jobs=1, quiet=True)
    return root / "out"
