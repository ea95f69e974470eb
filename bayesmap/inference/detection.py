"""How strongly the data ask for each background."""

from dataclasses import dataclass

import numpy as np

from bayesmap.inference.refit import Variants
from bayesmap.models import Background

_DRAWS = 100


@dataclass(frozen=True)
class Detection:
    """The evidence for one background, in standard deviations."""

    likelihood_ratio: float  # √(2 Δ ln L) against a fit without it, with the noise levels and the other spectra free
    with_loose_noise: float  # the same, if the shape of the noise is uncertain too
    posterior: float  # the mean of its signal-to-noise ratio in the samples, over the standard deviation

    def significance(self, trust_noise: bool) -> float:
        """The least of those that apply."""
        return min(self.likelihood_ratio, self.posterior, np.inf if trust_noise else self.with_loose_noise)


def _from_zero(variants: Variants, background: Background, samples: np.ndarray) -> float:
    """The likelihood ratio is local. The samples also know of other skies, and of components that can swap roles."""
    likelihood = variants.likelihood
    covariance, values = background.covariance(likelihood.grid), likelihood.model.values(samples)[background.name]
    ratios = np.array([np.linalg.norm(variants.rows(covariance(draw)[:, :, None])) for draw in values])
    return float(ratios.mean() / max(ratios.std(), 1e-6 * ratios.mean(), 1e-300))


def detections(variants: Variants, samples: np.ndarray) -> dict[str, Detection]:
    """For each background of the model, by name, from the posterior's `samples` (draw, parameter)."""
    if not (backgrounds := variants.likelihood.model.backgrounds):
        return {}
    ratios, rigid = [], variants.terms()
    for terms in (rigid, variants.loosened(rigid)):
        with_all = variants.maximum(terms)
        without = [variants.maximum([term for term in terms if term.owner != each.name]) for each in backgrounds]
        ratios.append(np.sqrt(2 * np.maximum(0, with_all - np.array(without))).tolist())
    return {
        background.name: Detection(ratio, loose, _from_zero(variants, background, samples[:_DRAWS]))
        for background, ratio, loose in zip(backgrounds, *ratios, strict=True)
    }
