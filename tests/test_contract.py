"""What every spectrum and every sky that an ini can name must do."""

import healpy
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from bayesmap.arrays import jax
from bayesmap.config.components import build_injection
from bayesmap.config.ini import parse_ini
from bayesmap.config.parts import SKY_NAMES, SPECTRUM_NAMES
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.sphere import healpix
from tests.conftest import small_run

LINE = {"alpha": 0.6, "omega0": 2e-9}
BROKEN = {"alpha1": 0.6, "omega0": 5e-10, "alpha2": -2, "fbreak": 2e-3}
CUT = LINE | {"fcut": 2e-3, "fscale": 8e-4}
ROBSON = {"A": 9e-44, "T_obs": "1yr"}
CATALOGUE = {"pop_id": "dwd"}

# The true values, and the names among them that the model is told too.
SPECTRA = {
    "powerlaw": (LINE, ()),
    "twothirdspowerlaw": ({"log_omega0": -9}, ()),
    "fixedalphapowerlaw": (LINE, ("alpha",)),
    "sobbhspec": ({"omega0": 8e-12}, ()),
    "lowpowerlaw": ({"alpha": 2, "omega0": 1e-13}, ()),
    "brokenpowerlaw": (BROKEN, ()),
    "fixedalpha1brokenpowerlaw": (
        {"alpha_1": 0.6, "omega0": 5e-9, "alpha2": -2, "fbreak": 2e-3, "delta": 0.3},
        ("alpha_1",),
    ),
    "lmcspec": ({"omega0": 5e-10, "alpha2": -2, "log_fbreak": -2.7}, ()),
    "lmcspecv2": (BROKEN, ()),
    "truncatedpowerlaw": (CUT, ("fscale",)),
    "truncatedpowerlaw4par": (CUT, ()),
    "fixedtruncatedpowerlaw": (CUT, tuple(CUT)),
    "mwspec": ({"omega0": 2e-9, "fcut": 2e-3, "fscale": 8e-4}, ()),
    "mwspec3par": (LINE | {"fcut": 2e-3}, ()),
    "mwspec4par": (CUT, ()),
    "bdspec": ({"omega0": 2e-9, "fcut": 2e-3, "fscale": 8e-4}, ()),
    "doublebrokentruncpowerlaw": (
        {"alpha_1": 1, "alpha_2": 0.5, "alpha_3": -1, "delta1": 0.2, "delta2": 0.3, "Omega_GW": 5e-9}
        | {"fcut": 3e-3, "fscale": 1e-3, "fbreak1": 7e-4, "log_fbreak2": -3.4},
        (),
    ),
    "robson19foreground": (ROBSON, ("T_obs",)),
    "robson19foregroundvaried": (ROBSON | {"alpha": -2.3, "fknee": 1.5e-3}, ("T_obs",)),
    "tabulated": ({"table": "omega.txt"}, ("table",)),
    "freeform": ({"knots": 3, "omega_1": 1e-9, "omega_2": 3e-9, "omega_3": 1e-9}, ("knots",)),
    "population": (CATALOGUE, ("pop_id",)),
}

PLACE, SCALES = {"theta": 1.1, "phi": 2.3}, {"rh": 2.5, "zh": 0.5}
FITTED_SKIES = {"sph": {"blms": [1, 0.5, 0.4 - 0.6j]}, "pointsource": PLACE, "2parametermw": SCALES}
FITTED_SKIES |= {"1parametermw": {"zh": 0.5}}
SIGNED_SKIES = {"truncatedpoint": PLACE | {"lmax": 2}, "randommap": {"lmax": 2}}  # which an sph sky stands in for
TEMPLATES = {
    **{
        name: {} for name in ("isgwb", "pixiso", "mwbulge", "fixedbulge", "lmc", "fixedlmc", "fixedgalaxy", "fixeddisk")
    },
    "galaxy": SCALES,
    "mwdisk": SCALES,
    "hotpixel": {"ra": 30, "dec": -50},
    "twopoints": {"theta_1": 1, "phi_1": 2, "theta_2": 2, "phi_2": 5},
    "pointsources": {"thetaphi_list": [(1, 2), (2, 3), (0.2, 0)]},
    "dwarfgalaxy": {"sdg_RA": 13.2, "sdg_DEC": -72.8, "sdg_dist": 62, "sdg_rad": 3, "sdg_N": 1e6},
    "healpix": {"file": "sky.fits"},
    "population": CATALOGUE,
    "popmap": CATALOGUE,
}
SKIES = FITTED_SKIES | SIGNED_SKIES | TEMPLATES


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("contract"), np.random.default_rng(0)
    (folder / "omega.txt").write_text("f omega\n1e-4 1e-9\n2e-3 4e-9\n1e-2 1e-10\n")
    healpy.write_map(folder / "sky.fits", rng.exponential(size=48) ** 3, nest=True, coord="G", dtype=float)
    freqs, places = 10 ** rng.uniform(-3.5, -2, 3000), rng.normal([0, 4], 0.3, (3000, 2))
    np.savetxt(folder / "dwd.txt", np.c_[freqs, np.full(3000, 5e-23), places], header="f h lat long", comments="")
    return folder


@pytest.fixture(autouse=True)
def beside_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


def config_of(name, truth, known, fitted=None, **more):
    changes = {"params__duration": 4e5, "params__seglen": 4e4, "params__fs": 0.025, "params__fmax": 6e-3}
    changes |= {"params__model": f"fixednoise+{fitted or name}-fit", "params__lmax": 1}
    changes |= {"params__fixedvals": {f"{fitted or name}-fit": known}, "inj__injection": f"noise+{name}"}
    changes |= {
        "inj__truevals": {name: truth},
        "inj__population_params": {"dwd": {"popfile": "dwd.txt", "snr_cut": 1e4}},
    }
    return parse_ini(small_run(**changes | more))


def spectrum_config(name, **more):
    truth, known = SPECTRA[name]
    return config_of(f"{name}_isgwb", truth, {key: truth[key] for key in known}, **more)


def test_every_name_is_tried():
    assert (set(SPECTRA), set(SKIES)) == (set(SPECTRUM_NAMES), set(SKY_NAMES))


def bounds_of(priors):
    """The knots of a free form have only a joint, Gaussian prior, which these cover to four standard deviations."""
    return np.array([prior.bounds if prior else (-23, 1) for prior in priors]).T


def assert_recovered(problem):
    """An optimiser that starts off the truth finds a fit that is as good as the truth, and not much better."""
    model, log_likelihood = problem.model, problem.likelihood().function
    truth = np.array([problem.truths[name] for name in model.names])
    low, high = bounds_of(model.prior_of(name) for name in model.names)
    start = np.clip(truth + np.minimum(0.4, 0.2 * (high - low)), low, high)
    best = optimize.minimize(lambda theta: -log_likelihood(theta), start, method="SLSQP", bounds=np.c_[low, high])
    gain = -best.fun - log_likelihood(truth)
    assert -1 < gain < stats.chi2.isf(1e-4, model.ndim) / 2
    return log_likelihood(truth) - log_likelihood(start)


def assert_finite_gradients(part, function):
    """Throughout the prior, corners included."""
    low, high = bounds_of(parameter.prior for parameter in part.parameters)
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, (300, len(low))).clip(0, 1)
    gradients = jax.jit(jax.vmap(jax.value_and_grad(lambda values: function(values).sum())))(
        low + shares * (high - low)
    )
    assert all(np.isfinite(each).all() for each in gradients) and np.any(gradients[1])


@pytest.mark.parametrize("name", SPECTRA)
def test_a_spectrum(name):
    faint = {"params__duration": 4e6} if name in ("sobbhspec", "lowpowerlaw") else {}
    free_noise = {"params__model": f"noise+{name}_isgwb-fit"} if name == "fixedtruncatedpowerlaw" else {}
    problem = resolve_problem(spectrum_config(name, **faint, **free_noise))
    assert assert_recovered(problem) > 10
    spectrum = problem.model.backgrounds[0].spectrum
    assert_finite_gradients(spectrum, lambda values: spectrum.strain_psd(np.geomspace(1e-5, 0.5, 40), values))


@pytest.mark.parametrize("name", SPECTRA)
def test_snr_scales_a_spectrum(name):
    problem = resolve_problem(spectrum_config(name, inj__snr=25, params__model="noise", params__fixedvals=None))
    assert_allclose(problem.injected_snr(), 25, rtol=1e-9, atol=0)


@pytest.mark.parametrize("name", SKIES)
def test_a_sky(name):
    known, fitted = TEMPLATES.get(name, {}), "powerlaw_sph" if name in SIGNED_SKIES else None
    config = config_of(f"powerlaw_{name}", {"alpha": 0.6, "omega0": 1e-10} | SKIES[name], known, fitted)
    if name in SIGNED_SKIES:
        (background,), values = build_injection(config).backgrounds, np.empty(0)
    else:
        problem = resolve_problem(config)
        assert assert_recovered(problem) > 10
        (background,) = problem.model.backgrounds
        values = background.split(problem.model.values(np.array([*problem.truths.values()]))[background.name])[1]

    sky, lmax = background.sky, int(min(background.sky.degree, 4))
    power = sky.maps(values[None], 32)[0]
    assert power.min() >= 0 or sky.is_signed
    assert_allclose(4 * np.pi * power.mean(), 1, rtol=3e-3, atol=0)
    assert_allclose(sky.multipoles(values, lmax)[0], (4 * np.pi) ** -0.5, rtol=1e-12, atol=0)
    assert_allclose(healpix.map_multipoles(power, lmax), sky.multipoles(values, lmax), rtol=0, atol=0.05)
    if sky.parameters:
        assert_finite_gradients(sky, lambda values: sky.multipoles(values, lmax))
