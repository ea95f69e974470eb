"""What is fitted or injected: parameters, priors, spectra, skies, and their sum."""

from bayesmap.models.components import Background, Component
from bayesmap.models.custom import CustomSky, CustomSpectrum
from bayesmap.models.dwarf import DwarfGalaxy
from bayesmap.models.galaxy import FittedGalaxy, Galaxy
from bayesmap.models.harmonic_sky import SqrtHarmonicSky
from bayesmap.models.model import Model
from bayesmap.models.noise import InstrumentNoise, NoiseByLink, noise_of, nominal_noise
from bayesmap.models.parameters import Parameter
from bayesmap.models.point_sky import FittedPoint
from bayesmap.models.priors import LogUniform, Normal, Prior, Uniform
from bayesmap.models.skies import FixedSky, HarmonicSky, Isotropic, PixelSky, PointSources, Sky, SquaredSky
from bayesmap.models.spectra import (
    BrokenPowerLaw,
    DoubleBrokenPowerLaw,
    PowerLaw,
    RobsonForeground,
    Spectrum,
    TruncatedPowerLaw,
)
from bayesmap.models.tabulated import FreeForm, Tabulated

__all__ = [
    "Background",
    "BrokenPowerLaw",
    "Component",
    "CustomSky",
    "CustomSpectrum",
    "DoubleBrokenPowerLaw",
    "DwarfGalaxy",
    "FittedGalaxy",
    "FittedPoint",
    "FixedSky",
    "FreeForm",
    "Galaxy",
    "HarmonicSky",
    "InstrumentNoise",
    "Isotropic",
    "LogUniform",
    "Model",
    "NoiseByLink",
    "Normal",
    "Parameter",
    "PixelSky",
    "PointSources",
    "PowerLaw",
    "Prior",
    "RobsonForeground",
    "Sky",
    "Spectrum",
    "SqrtHarmonicSky",
    "SquaredSky",
    "Tabulated",
    "TruncatedPowerLaw",
    "Uniform",
    "noise_of",
    "nominal_noise",
]
