"""Data made by lisaorbits, lisagwresponse and pytdi. Nothing here imports bayesmap."""

import h5py
import numpy as np
from lisagwresponse import ReadStrain
from lisaorbits import EqualArmlengthOrbits, InterpolatedOrbits, KeplerianOrbits
from pytdi import michelson
from pytdi.dsp import timeshift
from scipy.interpolate import CubicSpline

ARM, LIGHT = 2.5e9, 299792458.0
LINKS = ("12", "23", "31", "13", "32", "21")
MARGIN = 3000.0  # light takes 500 s to cross the orbit, and the delays need samples on both sides


def write_orbits(path):
    EqualArmlengthOrbits(L=ARM, t_init=0).write(str(path), dt=5e4, size=700, t0=-2e5)
    return str(path)


def write_keplerian_orbits(path):
    KeplerianOrbits(L=ARM, t_init=0).write(str(path), dt=5e4, size=700, t0=-2e5)
    return str(path)


def light_times(orbits, times):
    """Of each link at these times, from an orbit file."""
    with h5py.File(orbits) as file:
        knots = file.attrs["t0"] + file.attrs["dt"] * np.arange(file.attrs["size"])
        return dict(zip(LINKS, CubicSpline(knots, file["tcb/ltt"][:])(times).T, strict=True))


def write_taiji_orbits(path):
    """Arms of 3 Gm, 40° ahead of LISA."""
    EqualArmlengthOrbits(L=3e9, m_init1=np.radians(40), t_init=0).write(str(path), dt=5e4, size=700, t0=-2e5)
    return str(path)


def write_tianqin_orbits(path, start, duration):
    """A circle of 1e8 m that faces J0806, around an Earth 20° ahead of LISA, as the literature parametrises it."""
    times = np.arange(start - 3e4, start + duration + 3e4, 1000.0)
    p, s, year = np.radians(120.5), np.radians(-4.7), 2 * np.pi * times[:, None] / 31557600 + np.radians(20)
    q = np.sqrt(3.986004418e14 / 1e24) * times[:, None] + 2 * np.pi * np.arange(3) / 3
    x = 149597870700 * np.cos(year) + 1e8 * (np.cos(p) * np.sin(s) * np.sin(q) + np.sin(p) * np.cos(q))
    y = 149597870700 * np.sin(year) + 1e8 * (np.sin(p) * np.sin(s) * np.sin(q) - np.cos(p) * np.cos(q))
    orbits = InterpolatedOrbits(times, np.stack([x, y, -1e8 * np.cos(s) * np.sin(q)], axis=-1), t_init=start)
    orbits.write(str(path), dt=1000.0, size=len(times) - 20, t0=times[10])
    return str(path)


def link_responses(orbits, times, strain_times, plus, cross, theta, phi):
    source = ReadStrain(strain_times, plus, cross, gw_beta=np.pi / 2 - theta, gw_lambda=phi, orbits=orbits)
    return dict(zip(LINKS, source.compute_gw_response(times, [int(link) for link in LINKS]).T, strict=True))


def xyz(links, fs, generation=1, arm=ARM, delays=None):
    """X, Y and Z in fractional frequency."""
    delays = {f"d_{link}": delays[link] if delays else arm / LIGHT for link in LINKS}
    measurements = {f"eta_{link}": values for link, values in links.items()}
    return np.array([getattr(michelson, f"{name}{generation}_ETA").build(delays, fs)(measurements) for name in "XYZ"])


def coloured(psd, size, fs, rng):
    """Gaussian noise with the one-sided spectrum `psd`, which is held flat below 20 µHz."""
    freqs = np.maximum(np.fft.rfftfreq(size, 1 / fs), 2e-5)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(size)) * np.sqrt(psd(freqs) * fs / 2), size)


def link_noise(size, fs, rng, arm=ARM, delays=None):
    """15 pm of readout noise and 3 fm/s² on each test mass, in fractional frequency."""

    def readout(f):
        return 15e-12**2 * (1 + (2e-3 / f) ** 4) * (2 * np.pi * f / LIGHT) ** 2

    def test_mass(f):
        return 3e-15**2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4) / (2 * np.pi * f * LIGHT) ** 2

    masses = {link: coloured(test_mass, size, fs, rng) for link in LINKS}
    delayed = {link: timeshift(masses[link[::-1]], -(delays[link] if delays else arm / LIGHT) * fs) for link in LINKS}
    return {link: coloured(readout, size, fs, rng) + masses[link] + delayed[link] for link in LINKS}


def point_source_data(orbits, start, duration, theta, phi, omega, seed, fs=0.0625, arm=ARM, flexing=False):
    """Times and X, Y, Z of noise and a stochastic point source with Ω = `omega` (f / 25 Hz)^(2/3).

    Constellations with other arms see the same waves, for one `seed`, and have noise of their own. With `flexing`,
    the delays are those of the orbit file, and TDI is of the second generation.
    """
    rng, extra = np.random.default_rng(seed), round(MARGIN * fs)
    size = 2 ** int(np.ceil(np.log2(duration * fs + 4 * extra)))
    strain_times = start + (np.arange(size) - 2 * extra) / fs
    times = strain_times[extra : round(duration * fs) + 3 * extra]

    def each_polarisation(f):
        return 3 * 2.2e-18**2 / (4 * np.pi**2 * f**3) * omega * (f / 25) ** (2 / 3)

    plus, cross = (coloured(each_polarisation, size, fs, rng) for _ in range(2))
    signal = link_responses(orbits, times, strain_times, plus, cross, theta, phi)
    if flexing:
        noise = link_noise(len(times), fs, rng, delays=(delays := light_times(orbits, times)))
        channels = xyz({link: signal[link] + noise[link] for link in LINKS}, fs, 2, delays=delays)
    else:
        noise = link_noise(size, fs, rng if arm == ARM else np.random.default_rng([seed, int(arm)]), arm)
        channels = xyz({link: signal[link] + noise[link][: len(times)] for link in LINKS}, fs, arm=arm)
    return times[extra:-extra], channels[:, extra:-extra]


def with_gaps(times, channels, seed):
    """NaN for seven hours, every 10 to 15 days."""
    starts = times[0] + 86400 * np.cumsum(np.random.default_rng(seed).uniform(10, 15, 200))
    since = times - starts[np.searchsorted(starts, times) - 1]
    return np.where((since >= 0) & (since < 7 * 3600), np.nan, channels)


def write_ldc(path, times, channels):
    rows = np.rec.fromarrays([times, *channels], names=["t", "X", "Y", "Z"])
    with h5py.File(path, "w") as file:
        file.create_dataset("obs/tdi", data=rows[:, None]).attrs["dt"] = times[1] - times[0]
