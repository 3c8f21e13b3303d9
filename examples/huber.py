from torch.nn.functional import huber_loss

from lubench.methods.neural import EgemapsFrontEnd, MultiTaskHead, NeuralMethod, gaussian_kl_loss


class Huber(NeuralMethod):
    name = "huber"
    min_raters = 2
    front_end = EgemapsFrontEnd()
    head = MultiTaskHead()
    delta: float = 0.1

    def loss(self, output, labels):
        error = huber_loss(output.mean, labels.mean, reduction="none", delta=self.delta)
        return labels.average(error).mean() / self.delta + gaussian_kl_loss(output, labels)
