"""Elementwise divergences from the raters' distribution to a predicted Gaussian.

They take numbers, NumPy arrays or torch tensors, which broadcast. Tensors keep their gradients.
"""

import math
from typing import Any

import numpy as np

from .base.arrays import common


def gaussian_kl(m: Any, s: Any, mu: Any, sigma: Any) -> Any:
    """KL(N(m, s²) || N(mu, sigma²)) = log(sigma / s) + (s² + (m - mu)²) / (2 sigma²) - 1/2.

    >>> float(gaussian_kl(0.0, 0.5, 0.5, 0.5))
    0.5
    """
    xp, (m, s, mu, sigma) = common(m, s, mu, sigma)
    return xp.log(sigma / s) + (s**2 + (m - mu) ** 2) / (2 * sigma**2) - 0.5


def student_t_kl(m: Any, s: Any, nu: Any, mu: Any, sigma: Any) -> Any:
    """KL(t || N(mu, sigma²)) for a Student-t with location m, scale s and nu degrees of freedom.

    This is the Gaussian KL with s widened to the t's deviation, s sqrt(nu / (nu - 2)), plus a constant that
    depends on nu alone. It is finite only for nu > 2.

    >>> round(float(student_t_kl(0.0, 0.5, 6, 0.0, 0.5 * 1.5**0.5)), 5)
    0.02995
    """
    xp, (m, s, nu, mu, sigma) = common(m, s, nu, mu, sigma)
    if xp is np:
        from scipy import special
    else:
        special = xp.special
    half, next_half = nu / 2, (nu + 1) / 2
    log_beta = special.gammaln(half) + math.lgamma(0.5) - special.gammaln(next_half)
    entropy = next_half * (special.digamma(next_half) - special.digamma(half)) + xp.log(nu) / 2 + log_beta
    widening = xp.sqrt(nu / (nu - 2))
    gaussian_entropy = xp.log(widening) + math.log(2 * math.pi * math.e) / 2
    return gaussian_kl(m, s * widening, mu, sigma) + (gaussian_entropy - entropy)
