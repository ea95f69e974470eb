"""Models that several tests use."""

import numpy as np

from bayesmap.data import segment
from bayesmap.inference import Likelihood
from bayesmap.instrument import LISA, TAIJI, TIANQIN, XYZ, YEAR
from bayesmap.models import Background, InstrumentNoise, Model, PointSources, PowerLaw, noise_of, nominal_noise
from bayesmap.simulation import simulate
from bayesmap.sphere.frames import unit_vector

NOISE = {"noise.log_Np": np.log10(9e-42), "noise.log_Na": np.log10(3.6e-49)}


def point(theta=1.1, phi=2.3):
    return PointSources(unit_vector(theta, phi).reshape(-1, 3))


def model_of(sky, fixed=None, detector=LISA):
    return Model([detector], [InstrumentNoise(), Background("gw", PowerLaw(fref=25), sky)], fixed)


def truth(omega):
    return NOISE | {"gw.alpha": 2 / 3, "gw.log_omega0": np.log10(omega)}


def likelihood_of(fitted_sky, injected_sky, omega, seed, duration=YEAR / 4, fs=0.025, tdi=XYZ, band=(2e-4, 1e-2)):
    (series,) = simulate(model_of(injected_sky, truth(omega)), duration, fs, seed, tdi=tdi)
    return Likelihood.exact(model_of(fitted_sky), segment(series, 1e5, *band))


def closed_form_noise(freqs, n_p=9e-42, n_a=3.6e-49):
    """XX and XY of first-generation TDI in strain, as the literature gives them."""
    u = 2 * np.pi * freqs * 2.5e9 / 299792458
    s_p = n_p * (1 + (2e-3 / freqs) ** 4)
    s_a = n_a * (1 + (4e-4 / freqs) ** 2) * (1 + (freqs / 8e-3) ** 4) / (2 * np.pi * freqs) ** 4
    xx = 16 * np.sin(u) ** 2 * (s_p + 2 * (1 + np.cos(u) ** 2) * s_a)
    xy = -8 * np.sin(u) ** 2 * np.cos(u) * (s_p + 4 * s_a)
    return xy[:, None, None] + (xx - xy)[:, None, None] * np.eye(3)


def strain_psd(freqs, omega, alpha=2 / 3):
    """Of both polarisations together, for Ω(25 Hz) = `omega`."""
    return 3 * 2.2e-18**2 / (2 * np.pi**2 * freqs**3) * omega * (freqs / 25) ** alpha


def network_injection(sky, omega, alpha=2 / 3, detectors=(LISA, TAIJI, TIANQIN)):
    """Nominal noise and, unless `sky` is None, a background with Ω(1 mHz) = `omega`."""
    if sky is None:
        return Model(detectors, noise_of(detectors), nominal_noise(detectors))
    values = nominal_noise(detectors) | {"gw.alpha": alpha, "gw.log_omega0": np.log10(omega)}
    return Model(detectors, [*noise_of(detectors), Background("gw", PowerLaw(), sky)], values)
