from lubench.categorical.classifier import Utterances
from lubench.methods.joint.belief import BeliefNetwork
from lubench.methods.joint.search import Candidate, View
from lubench.methods.mtfl import Mtfl
from lubench.methods.svm import Svm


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
