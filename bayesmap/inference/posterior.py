"""The outcome of a fit."""

from dataclasses import dataclass

import numpy as np

from bayesmap.inference.convergence import Chains, shortfalls
from bayesmap.models.model import Model

LIKELIHOOD_TOLERANCE = 0.1
"""The compressed ln L must stay this close to the exact one across the posterior."""

LEAST_ESS = 100
"""Nested sampling with a smaller effective sample size has not converged."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted samples of a model's free parameters, and the evidence."""

    names: tuple[str, ...]
    samples: np.ndarray  # (draw, parameter), in random order
    log_likelihood: np.ndarray  # (draw,)
    log_evidence: np.ndarray  # (iteration,): the running ln Z, whose last value is the answer
    log_evidence_error: np.ndarray  # (iteration,)
    ess: float  # effective sample size
    calls: int  # of the likelihood
    likelihood_error: float  # the range of compressed minus exact ln L over posterior draws
    chains: Chains | None = None  # if Markov chains drew the samples
    compression_seconds: float = 0.0  # of the fit, where they were timed apart from the sampler's

    def __getitem__(self, name: str) -> np.ndarray:
        """The samples (draw,) of the parameter ``component.parameter``."""
        return self.samples[:, self.names.index(name)]

    @property
    def best(self) -> np.ndarray:
        """The sample (parameter,) with the highest likelihood."""
        return self.samples[self.log_likelihood.argmax()]

    @property
    def rhat(self) -> float | None:
        """The worst R-hat of the noise, the spectra and the low a_lm, if there are chains."""
        return self.chains.rhat if self.chains else None

    @property
    def shortfalls(self) -> list[str]:
        """What the sampler left undone, in words."""
        if self.chains:
            return shortfalls(self.chains, self.ess, self.log_evidence_error[-1])
        return [f"there are only {self.ess:.0f} effective samples"] * (self.ess < LEAST_ESS)

    @property
    def converged(self) -> bool:
        """Whether the sampler finished, on a likelihood that was accurate enough."""
        return not self.shortfalls and self.likelihood_error <= LIKELIHOOD_TOLERANCE


def piled_on_edges(posterior: Posterior, model: Model) -> dict[str, float]:
    """The parameters whose posterior piles up on a bound of their prior, each with that bound.

    That is so if the outer twentieth of the range holds five times its share, and the bound is within 2.5σ of the mean.
    """
    piled = {}
    for name in model.names:
        samples, prior = posterior[name], model.prior_of(name)
        if prior is None or not np.isfinite(prior.bounds).all():
            continue
        twentieths = np.asarray(prior.from_normal(np.array([-1.645, 1.645])))
        shares = np.mean(samples < twentieths[0]), np.mean(samples > twentieths[1])
        for bound, share, cuts in zip(prior.bounds, shares, model.parameters[name].edges, strict=True):
            if cuts and share > 0.25 and abs(samples.mean() - bound) <= 2.5 * samples.std():
                piled[name] = float(bound)
    return piled
