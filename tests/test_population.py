"""Catalogues, and the foregrounds that they make."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from lisagwresponse import GalacticBinary
from numpy.testing import assert_allclose

from bayesmap.config.components import build_model
from bayesmap.config.ini import parse_ini
from bayesmap.config.populations import population_of
from bayesmap.errors import InputError
from bayesmap.instrument import LISA, TAIJI, TDI, TIANQIN, YEAR, point_response
from bayesmap.io.catalogue import read_catalogue
from bayesmap.io.text_table import TextTable
from bayesmap.models.population import AMPLITUDES, NSIDE, Binaries, population, squared_snr_per_power
from bayesmap.pipeline.stored import open_run
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, unit_vector
from tests import outside
from tests.builders import strain_psd
from tests.conftest import small_run

NAMES = ["f", "fdot", "lat", "long", "h", "i", "pol", "phase"]
LDC = {"f": "Frequency", "h": "Amplitude", "lat": "EclipticLatitude", "long": "EclipticLongitude", "i": "Inclination"}

# From LEGWORK 1.0.0, for two stars of half a solar mass at 8 kpc: f, strain.h_0_n, and snr.snr_circ_stationary with
# confusion_noise="robson19" after four years and after one.
LEGWORK = np.array(
    [
        [3e-4, 1.488864327e-23, 0.06575622841, 0.03196512891],
        [1e-3, 3.322316130e-23, 1.296003234, 0.4366631741],
        [2e-3, 5.273848120e-23, 13.74874944, 1.784051692],
        [4e-3, 8.371712053e-23, 69.95125818, 34.63268929],
    ]
).T


def galaxy(count, seed=0):
    """The columns of a catalogue that crowds around one direction."""
    rng = np.random.default_rng(seed)
    f = 1e-4 * 80 ** rng.random(count)
    columns = {"f": f, "h": 2e-23 * (f / 1e-3) ** (2 / 3) * rng.lognormal(size=count)}
    columns |= {"lat": rng.normal(-0.1, 0.15, count), "long": rng.normal(4.65, 0.2, count)}
    columns |= {"i": np.arccos(rng.uniform(-1, 1, count)), "fdot": 1e-18 * rng.random(count)}
    return {name: columns.get(name, rng.random(count)) for name in NAMES}


def binaries_of(columns):
    return Binaries(
        columns["f"], columns["h"], unit_vector(np.pi / 2 - columns["lat"], columns["long"]), np.cos(columns["i"])
    )


def total_power(made):
    return np.trapezoid(made.spectrum.strain_psd(made.spectrum.freqs, np.zeros(1)), made.spectrum.freqs)


def assert_holds(chunks, columns, rtol=1e-9):
    for ours, theirs in zip(zip(*chunks, strict=True), binaries_of(columns), strict=True):
        assert_allclose(np.concatenate(ours), theirs, rtol=rtol, atol=rtol * np.abs(theirs).max())


def test_foreground_has_the_covariance_of_lisagwresponse_and_pytdi(tmp_path):
    orbits, freq, times = outside.write_orbits(tmp_path / "orbits.h5"), 2e-3, 5e6 + np.arange(-1000.0, 1000, 5)
    amplitudes, inclinations = np.array([1e-23, 3e-23, 2e-23]), np.array([0.3, 1.5, 2.2])
    directions = healpix.pixel_directions(NSIDE)[[5000, 23456, 41000]]
    theirs = 0
    for amplitude, tilt, theta, phi in zip(amplitudes, inclinations, *angles(directions), strict=True):
        for psi, iota in ((0.2, tilt), (0.2 + np.pi / 4, np.pi - tilt)):  # a population is unpolarised
            place = {"gw_beta": np.pi / 2 - theta, "gw_lambda": phi, "orbits": orbits}
            source = GalacticBinary(A=amplitude, f=freq, iota=iota, psi=psi, **place)
            links = source.compute_gw_response(times, [int(link) for link in outside.LINKS]).T
            channels = outside.xyz(dict(zip(outside.LINKS, links, strict=True)), 0.2)[:, 100:300]
            theirs += channels @ channels.T / 200 / 2

    made = population([Binaries(np.full(3, freq), amplitudes, directions, np.cos(inclinations))], snr_cut=1e3)
    sky = made.sky.power(NSIDE) * 4 * np.pi / healpix.n_pixels(NSIDE)
    place = angles(healpix.pixel_directions(NSIDE)[sky > 0])
    response = np.tensordot(sky[sky > 0], point_response(LISA, 5e6, freq, *place, TDI(units="doppler"))[0, 0], 1)
    assert_allclose(total_power(made) * response.real, theirs, rtol=0, atol=1e-3 * theirs.max())


@pytest.mark.parametrize(("years", "row"), [(4, 2), (1, 3)])
def test_snr_is_legworks(years, row):
    power = 8 / 5 * (AMPLITUDES["legwork"] * LEGWORK[1]) ** 2
    ours = np.sqrt(power * squared_snr_per_power(LEGWORK[0], [LISA], years * YEAR))
    assert_allclose(ours, LEGWORK[row], rtol=3e-3)  # it leaves out T, which starts to count at 4 mHz


def test_tianqin_has_the_long_wave_snr_for_half_of_the_time():
    freqs = np.array([1e-6, 3e-6, 1e-5])
    position, acceleration = TIANQIN.noise.shapes(freqs) * [[TIANQIN.noise.position], [TIANQIN.noise.acceleration]]
    sensitivity = 10 / 3 * 4 * (position + 4 * acceleration)  # of two Michelson channels, far above the confusion
    assert_allclose(squared_snr_per_power(freqs, [TIANQIN], YEAR), 2 * (YEAR / 2) / sensitivity, rtol=1e-4)


def test_cut_is_on_the_snr_for_both_spectrum_and_sky():
    cosine = np.sqrt(np.sqrt(8 + 16 / 5) - 3)  # the inclination that has the mean power
    freqs, amplitudes, directions = LEGWORK[0], AMPLITUDES["legwork"] * LEGWORK[1], np.r_[np.eye(3), [[0, 0, -1]]]
    pixels = healpix.pixel_of(NSIDE, directions)
    for cut, kept in ((13.6, 2), (13.9, 3), (71, 4)):
        made = population([Binaries(freqs, amplitudes, directions, np.full(4, cosine))], (5e-4, 1e-2), cut)
        assert (made.binaries, made.resolved) == (4, 4 - kept)
        assert_allclose(total_power(made), np.sum(LEGWORK[1, :kept] ** 2) / 2, rtol=1e-5)
        assert_allclose(made.sky.pixels[pixels], LEGWORK[2] ** 2 * [0, *(np.arange(1, 4) < kept)], rtol=1e-2)


def test_unknown_inclinations_are_averaged_through_the_cut():
    columns, cosines = galaxy(30), (np.arange(4000) + 0.5) / 4000
    each = binaries_of({name: np.repeat(values, cosines.size) for name, values in columns.items()})
    explicit = population([each._replace(cosines=np.tile(cosines, 30))])
    averaged = population([binaries_of(columns)._replace(cosines=None)])
    assert 1 < averaged.resolved < 29 and averaged.resolved % 1 > 0.01
    assert_allclose(averaged.resolved, explicit.resolved / cosines.size, rtol=1e-3)
    assert_allclose(total_power(averaged), total_power(explicit) / cosines.size, rtol=1e-3)


def test_even_comb_of_binaries_has_a_flat_psd():
    freqs = np.arange(2e-4, 2e-2, 1e-7)
    face_on = Binaries(freqs, np.full(freqs.size, 1e-24), np.tile([1.0, 0, 0], (freqs.size, 1)), np.ones(freqs.size))
    psd = population([face_on]).spectrum.strain_psd(np.geomspace(3e-4, 1e-2, 50), np.zeros(1))
    assert_allclose(psd, 4e-48 / 1e-7, rtol=2e-3)


ROWS = galaxy(12)


def text_of(columns, separator=" ", header=""):
    return header + "".join(
        separator.join(f"{x:.12e}" for x in row) + "\n" for row in zip(*columns.values(), strict=True)
    )


@given(
    st.permutations(NAMES),
    st.sampled_from([" ", "   ", "\t", ",", ", ", ";", "|"]),
    st.sampled_from(["", "\ufeff", "Galaxy model 3\n\n", "# made in 2020\n"]),
    st.sampled_from([None, "", "# "]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_text_as_people_save_it(tmp_path_factory, order, separator, title, header, ending):
    path = tmp_path_factory.getbasetemp() / "catalogue.txt"
    above = title + ("" if header is None else header + separator.join(order) + "\n")
    path.write_bytes(text_of({name: ROWS[name] for name in order}, separator, above).replace("\n", ending).encode())
    assert_holds(read_catalogue(path, order if header is None else ()), ROWS)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_labels_units_and_other_names(tmp_path, separator):
    columns = [1e3 * ROWS["f"], 2 * ROWS["h"], np.degrees(ROWS["lat"]), np.degrees(ROWS["long"]), np.cos(ROWS["i"])]
    header = ["", "Name", "Frequency (mHz)", "h0", "Ecliptic Latitude [deg]", "lon_deg", "cos(i)"]
    rows = [[str(k), "HM Cnc" + " b" * (k % 2), *map(str, row)] for k, row in enumerate(np.transpose(columns))]
    (path := tmp_path / "x.csv").write_text("".join(separator.join(row) + "\n" for row in [header, *rows]))
    assert_holds(read_catalogue(path, coldict={"h": "h0"}, amplitude="h0"), ROWS)


def test_missing_values_in_other_columns_do_not_matter(tmp_path):
    (path := tmp_path / "x.txt").write_text(text_of(ROWS | {"phase": np.where(np.arange(12) % 2, 1, np.nan)}))
    assert_holds(read_catalogue(path, NAMES), ROWS)


def test_chunks_join_up(tmp_path):
    (path := tmp_path / "x.txt").write_text(text_of(ROWS))
    chunks = [numbers for numbers, _ in TextTable.at(path).chunks(5)]
    assert [chunk.shape[1] for chunk in chunks] == [5, 5, 2]
    assert_allclose(np.hstack(chunks), list(ROWS.values()), rtol=1e-11)


def test_ldc_tables_in_single_precision(tmp_path, monkeypatch):
    monkeypatch.setattr("bayesmap.io.catalogue._ROWS", 4)
    rows = np.empty((12, 1), [("Name", "S12"), *((name, "f4") for name in LDC.values())])
    for name, field in LDC.items():
        rows[field][:, 0] = ROWS[name]
    with h5py.File(path := tmp_path / "ldc.h5", "w") as file:
        file.update({"sky/dgb/cat": rows[:9], "sky/igb/cat": rows[9:11], "sky/vgb/cat": rows[11:]})
    assert_holds(read_catalogue(path), ROWS, 1e-6)
    assert_allclose(total_power(population(read_catalogue(path))), total_power(population([binaries_of(ROWS)])), 1e-6)
    assert_holds(read_catalogue(path, datasets=["sky/igb/cat"]), {name: x[9:11] for name, x in ROWS.items()}, 1e-6)
    with pytest.raises(InputError, match=r"lacks sky/gb. Its datasets are: sky/dgb/cat, .* Set dataset"):
        next(read_catalogue(path, datasets=["sky/gb"]))


def test_mojito_tables_are_equatorial(tmp_path):
    place = SkyCoord(ROWS["long"], ROWS["lat"], unit="rad", frame="barycentricmeanecliptic").icrs
    columns = {"GW22FrequencySSBFrame": ROWS["f"], "Amplitude": ROWS["h"], "InclinationAngle": ROWS["i"]}
    columns |= {"RightAscension": place.ra.rad, "Declination": place.dec.rad, "ID": np.arange(12).astype("S4")}
    with h5py.File(path := tmp_path / "mojito.h5", "w") as file:
        file.update({f"Binaries/{name}": values for name, values in columns.items()})
    assert_holds(read_catalogue(path), ROWS)


def configured(text, **changes):
    Path("dwd.txt").write_text(text)
    return parse_ini(small_run(**{f"inj__{key}": value for key, value in changes.items()}))


def entry(**keys):
    return {"population_params": {"population": {"popfile": "dwd.txt", "columns": NAMES} | keys}}


def test_both_generations_of_keys_and_one_reading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = galaxy(200)
    old = configured(text_of(columns), popfile="dwd.txt", columns=",".join(NAMES), delimiter="space", SNRcut=20)
    keys = entry(delimiter="space", snr_cut=20, name="MW DWDs", coldict=None)
    keys["population_params"]["population-unused"] = {"popfile": "absent.txt"}
    new, expected = configured(text_of(columns), **keys), population([binaries_of(columns)], (5e-4, 1e-2), 20)
    for config in (old, new):
        population_of(config, "population")
    other = population_of(new.updated("params", detectors="taiji"), "population")
    assert (
        other.resolved == population([binaries_of(columns)], snr_cut=20, detectors=[TAIJI]).resolved > expected.resolved
    )
    (tmp_path / "dwd.txt").unlink()
    for config in (old, new):
        made = population_of(config, "population_population")
        assert_allclose(made.spectrum.table, expected.spectrum.table, rtol=1e-9)
        assert_allclose(made.sky.pixels, expected.sky.pixels, rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (text_of(ROWS), entry(popfile="absent.txt"), "absent.txt: the file does not exist"),
        (text_of(ROWS), entry(columns=None), "8 columns, and no header"),
        (text_of(ROWS), entry(columns=NAMES[:5]), "8 columns, but columns names 5"),
        (text_of(ROWS), entry(coldict={"h": "strain"}), "no column strain"),
        (text_of(ROWS), entry(coldict={"freq": "f"}), "unknown quantity 'freq'"),
        (text_of(ROWS), entry(delimiter=","), "separated by ','"),
        (text_of(ROWS), entry(snrcut=5), "Did you mean 'snr_cut'"),
        (text_of(ROWS), entry(amplitude="rms"), "ldc, h0, legwork"),
        (text_of(ROWS), entry() | {"SNRcut": 3}, "cannot stand beside"),
        (text_of(ROWS), {}, "give its catalogue"),
        (text_of(ROWS), {"population_params": {"population-2": {}}}, "no entry 'population', only population-2"),
        (text_of(ROWS, header=" ".join(NAMES[::-1]) + "\n"), entry(), "in another place"),
        (text_of(ROWS | {"long": np.degrees(ROWS["long"])}), entry(), r"row 1 .* radians, unless .* \[deg\]"),
        (text_of(ROWS | {"lat": np.pi / 2 - ROWS["lat"]}), entry(), "no colatitude"),
        (text_of(ROWS | {"h": np.log10(ROWS["h"])}), entry(), "It is a strain"),
        (text_of(ROWS | {"h": np.where(np.arange(12) == 6, np.nan, ROWS["h"])}), entry(), "row 7 .* no number for h"),
        (text_of(ROWS | {"f": 1e3 * ROWS["f"]}), entry(), r"\[mHz\]"),
        (text_of(ROWS | {"f": ROWS["f"] / 100}), entry(), "no other lies between"),
        (text_of(ROWS).replace(f" {ROWS['i'][4]:.12e}", ""), entry(), "line 5 has 7 cells, and the others 8"),
        (text_of(ROWS)[:-30], entry(), "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_catalogues_are_refused(tmp_path, monkeypatch, text, keys, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        population_of(configured(text, **keys), "population")


def test_popmap_recovers_an_injected_population_and_needs_no_file_afterwards(ini, cli):
    columns, step = galaxy(10_000), np.log(200) / 10_000
    columns["f"] = 1e-4 * np.exp(step * np.arange(10_000))
    psd = strain_psd(columns["f"], 4e-7)  # face-on, each binary has the power 4 A² and stands for a band of f * step
    columns |= {"h": np.sqrt(psd * columns["f"] * step / 4), "i": np.zeros(10_000)}
    run = ini(
        params__model="fixednoise+powerlaw_popmap",
        params__fixedvals={"powerlaw_popmap": {"pop_id": "population"}},
        inj__injection="noise+population",
        inj__truevals=None,
        inj__population_params=entry(snr_cut=1e9)["population_params"],
        run_params__nlive=50,
        run_params__figures=0,
    )
    Path("dwd.txt").write_text(text_of(columns))
    status, _, error = cli("run", run)
    assert status == 0, error
    assert "dwd.txt has 10000 binaries, of which 0 are resolved" in Path("out/run.log").read_text()
    found = json.loads(Path("out/summary.json").read_text())["parameters"]
    for name, truth in {"alpha": 2 / 3, "log_omega0": np.log10(4e-7 * (1e-3 / 25) ** (2 / 3))}.items():
        own = found[f"powerlaw_popmap.{name}"]
        assert abs(own["mean"] - truth) < 3 * own["std"] < 0.08
    Path("dwd.txt").unlink()
    (template,) = build_model(open_run("out")[1]).backgrounds
    assert_allclose(template.sky.pixels, population([binaries_of(columns)], (5e-4, 1e-2), 1e9).sky.pixels, rtol=1e-9)


def test_a_template_keeps_its_own_catalogue_with_reused_data_and_in_a_calibration(ini, cli):
    Path("dwd.txt").write_text(text_of(galaxy(100)))
    assert cli("simulate", ini())[0] == 0
    fitting = {"params__model": "noise+powerlaw_popmap", "run_params__out_dir": "again"}
    fitting |= {"params__fixedvals": {"powerlaw_popmap": {"pop_id": "population"}}}
    fitting |= {"inj__population_params": entry(snr_cut=1e9)["population_params"]}
    assert cli("check", ini(**fitting, inj__loadInj=1, inj__injdir="out"))[::2] == (0, "")
    fitting |= {"inj__injection": None, "inj__doInj": None, "inj__gaps": {"length": 1e4, "every": 3e5}}
    status, output, _ = cli("check", ini(**fitting, **{"priors__powerlaw_popmap.alpha": "0, 1"}))
    assert status == 0 and "bayesmap calibrate" in output and "gaps = " in output and "dwd.txt" in output
