from lubench import Utterances

from .joint.belief import BeliefNetwork
from .joint.search import Candidate, View
from .mtfl import Mtfl
from .svm import Svm


class DbnSvm(Svm):
    """Categorical: `svm` on the top layer of a deep belief network."""

    name = "dbn-svm"
    network = BeliefNetwork()
    penalties = ("l2",)

    def views(self, train: Utterances) -> list[tuple[Candidate, View]]:
        return self.network.views(train, self.setup)


class DbnMtfl(Mtfl):
    """Categorical: `mtfl` on the top layer of a deep belief network."""

    name = "dbn-mtfl"
    network = BeliefNetwork()
    bases = ("learned",)

    def views(self, train: Utterances) -> list[tuple[Candidate, View]]:
        return self.network.views(train, self.setup)
