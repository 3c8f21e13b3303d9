"""Two probes behind `lubench check`: of a distribution's formulas, and of a network's training mode."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...base.errors import UserError
from ...models.distributions import Distribution

_POINTS = 20_001


def check_formulas(given: Distribution) -> None:
    """Refuse a distribution whose density, moments or CRPS are not those of its `cdf`, by quadrature."""
    mean, deviation = given.mean(), given.deviation()
    x = mean[..., None] + deviation[..., None] * np.sinh(np.linspace(-7, 7, _POINTS))
    middle, width = (x[..., 1:] + x[..., :-1]) / 2, np.diff(x)
    with np.errstate(all="ignore"):
        cdf, density = given.cdf(x), np.exp(given.log_density(middle))
    mass, centre = np.diff(cdf), (cdf[..., 1:] + cdf[..., :-1]) / 2
    rating = (mean + deviation / 2)[..., None]
    errors = {
        "cdf": mass.sum(-1) - 1,
        "log_density": np.abs(density * width - mass).sum(-1),
        "mean": ((mass * middle).sum(-1) - mean) / deviation,
        "deviation": np.sqrt((mass * (middle - mean[..., None]) ** 2).sum(-1)) / deviation - 1,
        "crps": (((centre - (middle > rating)) ** 2 * width).sum(-1) - given.crps(rating)[..., 0])
        / deviation,
    }
    for name, error in errors.items():
        if not (np.abs(error) < 0.03).all():
            raise UserError(
                f"its distribution's `{name}` disagrees with the others, by quadrature over `cdf`"
            )


@contextmanager
def training_mode[T](method: T) -> Iterator[T]:
    """Every torch module that is called meanwhile is in its training mode, whatever `method` sets."""
    # Here, since a report loads this module too.
    import torch

    def switch(module: torch.nn.Module, _: object) -> None:
        module.training = not isinstance(module, torch.nn.modules.batchnorm._BatchNorm) or module.training

    with torch.nn.modules.module.register_module_forward_pre_hook(switch):
        yield method
