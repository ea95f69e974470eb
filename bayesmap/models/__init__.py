"""What is fitted or injected: parameters, priors, spectra, skies, and their sum."""

from bayesmap.models.components import Background, Component
from bayesmap.models.harmonic_sky import SqrtHarmonicSky
from bayesmap.models.model import Model
from bayesmap.models.noise import InstrumentNoise, noise_of, nominal_noise
from bayesmap.models.parameters import Parameter
from bayesmap.models.priors import LogUniform, Normal, Prior, Uniform
from bayesmap.models.skies import FixedSky, HarmonicSky, Isotropic, PixelSky, PointSources, Sky, SquaredSky
from bayesmap.models.spectra import PowerLaw, Spectrum

__all__ = [
    "Background",
    "Component",
    "FixedSky",
    "HarmonicSky",
    "InstrumentNoise",
    "Isotropic",
    "LogUniform",
    "Model",
    "Normal",
    "Parameter",
    "PixelSky",
    "PointSources",
    "PowerLaw",
    "Prior",
    "Sky",
    "Spectrum",
    "SqrtHarmonicSky",
    "SquaredSky",
    "Uniform",
    "noise_of",
    "nominal_noise",
]
