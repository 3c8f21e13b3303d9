import numpy as np

from lubench import Utterances

from .joint.belief import SIZES, BeliefNetwork, activations
from .joint.search import Candidate, LinearSearch, one_of
from .mtfl import Mtfl
from .svm import Svm


class OnBeliefNetwork(LinearSearch):
    """The search takes a deep belief network's top layer as its input, and also chooses that layer's size."""

    uses_gpu = True
    network = BeliefNetwork()
    search_space = {"top_sizes": one_of(sorted({size for _, tops in SIZES.values() for size in tops}))}

    def fit_representations(self, train: Utterances) -> list[Candidate]:
        self.machines = self.network.train(train, self.setup)
        return [{"top_size": top.shape[1] - 1} for top in self.machines[2:]]

    def representations(self, x: np.ndarray) -> list[np.ndarray]:
        return activations(self.machines, x, self.setup.device)

    def state(self) -> dict[str, np.ndarray]:
        machines = {f"machine{index}": weights for index, weights in enumerate(self.machines)}
        return {"weights": self.weights} | machines

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.weights = state["weights"]
        self.machines = [state[f"machine{index}"] for index in range(len(state) - 1)]


class DbnSvm(OnBeliefNetwork, Svm):
    """Categorical: `svm` on the top layer of a deep belief network."""

    name = "dbn-svm"
    penalties = ("l2",)
    search_space = {"penalties": None}  # type: ignore[dict-item]


class DbnMtfl(OnBeliefNetwork, Mtfl):
    """Categorical: `mtfl` on the top layer of a deep belief network."""

    name = "dbn-mtfl"
    bases = ("learned",)
    search_space = {"bases": None}  # type: ignore[dict-item]
