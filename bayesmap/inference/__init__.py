"""The likelihood, its compression, the samplers, and what follows from the samples."""

from bayesmap.inference.fitting import fast_likelihood, fit
from bayesmap.inference.fitting_nuts import NutsSettings
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.nested import NestedSettings
from bayesmap.inference.posterior import Posterior
from bayesmap.inference.sky import SkyPosterior
from bayesmap.inference.spectra import signal_to_noise

__all__ = [
    "Likelihood",
    "NestedSettings",
    "NutsSettings",
    "Posterior",
    "SkyPosterior",
    "fast_likelihood",
    "fit",
    "signal_to_noise",
]
