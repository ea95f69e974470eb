"""The layouts of missions and of BLIP, gaps of every kind, and decimation."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayesmap.config.ini import read_ini
from bayesmap.data import TimeSeries, from_arrays, recording, segment
from bayesmap.data.decimation import REACH, decimated, decimation_factor
from bayesmap.errors import InputError
from bayesmap.instrument import LISA, TDI, XYZ
from bayesmap.io.series import read_series, write_series
from bayesmap.pipeline.inputs import resolve_data
from tests.layouts import write_mojito
from tests.outside import link_noise, write_ldc, xyz

TIMES = 9.7e7 + 5.0 * np.arange(400)
CHANNELS = 1e-21 * np.random.default_rng(0).standard_normal((3, 400))
GAPS = np.isin(np.arange(400), [1, 57, *range(100, 260), 398])
FIRST, SECOND = TDI(1, units="doppler"), TDI(2, units="doppler")


def write(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def compound(*more, names="t,X,Y,Z", channels=CHANNELS):
    return np.rec.fromarrays([TIMES, *channels, *more], names=names)[:, None]


def loaded(ini, datafile, **changes):
    reading = {"params__load_data": 1, "params__datafile": datafile, "inj__doInj": 0}
    return resolve_data(read_ini(ini(**reading | {"params__fs": None, "params__duration": None} | changes)))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(recording, "BLOCK", 37)


@pytest.mark.parametrize(
    ("datasets", "kind"),
    [
        (dict.fromkeys(["obs/tdi", "sky/dgb/tdi", "sky/igb/tdi"], compound()), FIRST),
        (dict.fromkeys(["obs/tdi", "clean/tdi", "noisefree/tdi", "sky/tdi"], compound()), SECOND),
        ({"H5LISA/PreProcess/TDIdata": np.vstack([TIMES, CHANNELS]).T}, FIRST),
        (None, SECOND),
    ],
    ids=["Sangria", "Spritz", "Radler", "Mojito"],
)
def test_a_layout_states_units_and_generation(tmp_path, small_blocks, request, datasets, kind):
    path = write(tmp_path / "a", datasets) if datasets else write_mojito(tmp_path / "a", TIMES[0], 5.0, CHANNELS)
    for series in (read_series(path), read_series(path, "doppler", kind.generation)):
        assert (series.tdi, series.fs, series.start) == (kind, 0.2, TIMES[0])
        assert_allclose(series.values, CHANNELS, rtol=1e-15, atol=0)
    with pytest.raises(InputError, match=f"{request.node.callspec.id}.*Remove tdi_gen"):
        read_series(path, generation=3 - kind.generation)
    with pytest.raises(InputError, match="Remove datatype"):
        read_series(path, "strain")


@pytest.mark.parametrize("generation", [1, 2])
def test_the_null_of_pytdi_tells_an_unstated_generation(tmp_path, generation):
    channels = xyz(link_noise(8192, 0.2, np.random.default_rng(1)), 0.2, generation)[:, 100:-100]
    channels[:, 500:600] = np.nan
    write_ldc(tmp_path / "blind.h5", 5.0 * np.arange(channels.shape[1]), channels)
    assert read_series(tmp_path / "blind.h5").tdi.generation == generation
    assert read_series(tmp_path / "blind.h5", generation=3 - generation).tdi.generation == 3 - generation


def test_an_unknown_layout_lists_its_datasets_and_the_key(tmp_path):
    group = {f"run/{name}": values for name, values in zip(["time", *"AET"], [TIMES, *CHANNELS], strict=True)}
    path = write(tmp_path / "a", group | {"wide": np.vstack([TIMES, CHANNELS]), "eta/12": CHANNELS[0]})
    for dataset in ("obs/tdi", "eta", "eta/12"):
        with pytest.raises(InputError, match="Set ldc_dataset to one of: eta/12, run/A, run/E, run/T, run/time, wide"):
            read_series(path, dataset=dataset)
    for dataset, names in (("run", "AET"), ("wide", "XYZ")):
        series = read_series(path, dataset=dataset)
        assert series.tdi.names == tuple(names) and np.array_equal(series.values, CHANNELS)


def test_mojito_files_are_summed(ini, small_blocks):
    write_mojito("noise.h5", TIMES[0], 5.0, CHANNELS, GAPS)
    write_mojito("source.h5", TIMES[0], 5.0, signal := np.where(TIMES[300] < TIMES, CHANNELS[::-1], 0))
    (series,) = loaded(ini, "noise.h5, source.h5").loaded
    assert_allclose(series.values, np.where(GAPS, np.nan, CHANNELS + signal), rtol=0, atol=1e-35)
    write_mojito("later.h5", TIMES[1], 5.0, CHANNELS)
    write_ldc("ldc.h5", TIMES, CHANNELS)
    for other, words in {
        "later": "sampled alike",
        "ldc": "only Mojito",
        "noise": "twice",
        "x": "x.h5: the file",
    }.items():
        with pytest.raises(InputError, match=words):
            loaded(ini, f"noise.h5, {other}.h5")


def test_blips_frequency_domain(ini):
    """The transform of a wave of amplitude a over the time T is a T / 2."""
    spectra, amplitudes = np.zeros((3, 201), complex), 1e-21 * np.array([1, 2j, -3])
    spectra[:, 7], spectra[:, 0] = amplitudes * 2000 / 2, np.nan
    with h5py.File("freq.h5", "w") as file:
        file.create_dataset("obs/tdi", data=spectra).attrs["df"] = 1 / 2000
    (series,) = loaded(ini, "freq.h5", params__datadomain="freq", params__fs=0.2, params__tstart=3e6).loaded
    assert (series.tdi, series.fs, series.start) == (FIRST, 0.2, 3e6)
    expected = np.outer(amplitudes, np.exp(2j * np.pi * 7 * np.arange(400) / 400)).real
    assert_allclose(series.values, expected, rtol=0, atol=1e-34)
    with pytest.raises(InputError, match="datadomain = time"):
        loaded(ini, "freq.h5", params__datadomain="time")
    with pytest.raises(InputError, match="attribute df"):
        read_series(write("bare.h5", {"obs/tdi": spectra}))


def test_blips_simulation(ini):
    (x, y, z), clock = CHANNELS, TIMES - TIMES[0]
    np.savez_compressed("xyz.npz", timearray=clock, h1=x, h2=y, h3=z)
    np.savez_compressed("aet.npz", timearray=clock, h1=(2 * x - y - z) / 3, h2=(z - y) / 3**0.5, h3=(x + y + z) / 3)
    for kind in ("xyz", "aet"):
        (series,) = loaded(ini, f"{kind}.npz", params__tdi_lev=kind, params__tstart=3e6).loaded
        assert (series.tdi, series.fs, series.start) == (XYZ, 0.2, 3e6)
        assert_allclose(series.values, CHANNELS, rtol=0, atol=1e-35)
    np.savez("objects.npz", timearray=clock, h1=x.astype(object), h2=y, h3=z)
    np.savez("spectrum.npz", r1=x, fdata=clock)
    Path("cut.npz").write_bytes(Path("xyz.npz").read_bytes()[:-50])
    for name, words in {"objects": "plain arrays", "spectrum": "It has r1, fdata", "cut": "damaged"}.items():
        with pytest.raises(InputError, match=words):
            read_series(f"{name}.npz")


def test_every_kind_of_gap_gives_the_same_series(tmp_path, small_blocks):
    expected, table = np.where(GAPS, np.nan, CHANNELS), np.vstack([TIMES, CHANNELS]).T
    one_channel = np.where([GAPS & (np.arange(400) % 3 == k) for k in range(3)], np.nan, CHANNELS)
    kind = {"units": "doppler", "generation": 2}
    np.savetxt(tmp_path / "rows.txt", table[~GAPS])
    np.savetxt(tmp_path / "flag.csv", np.column_stack([GAPS, table]), delimiter=",", header="flag,t,X,Y,Z")
    np.savetxt(tmp_path / "nan.txt", np.vstack([TIMES, one_channel]).T)
    tables = [compound(channels=one_channel), compound()[~GAPS], compound(channels=np.nan_to_num(expected))]
    tables += [compound(~GAPS, names="t,X,Y,Z,valid"), np.where(GAPS[:, None], np.nan, table)]
    for number, each in enumerate(tables):
        write(tmp_path / f"{number}.h5", {"obs/tdi": each})
    write_mojito(tmp_path / "l1.h5", TIMES[0], 5.0, CHANNELS, GAPS)
    write_series(tmp_path / "data.h5", [own := TimeSeries(LISA, SECOND, one_channel, 0.2, TIMES[0])], {})
    arrays = [
        from_arrays(TIMES[~GAPS], CHANNELS.T[~GAPS], **kind),
        from_arrays(TIMES, list(CHANNELS), flags=GAPS, **kind),
        from_arrays(TIMES, np.ma.array(CHANNELS, mask=np.isnan(one_channel)), **kind),
    ]
    for series in (own, *arrays, *(read_series(path, **kind) for path in tmp_path.iterdir())):
        assert (series.tdi, series.fs, series.start) == (SECOND, 0.2, TIMES[0])
        assert_allclose(series.values, expected, rtol=1e-15, atol=0)
    with pytest.raises(InputError, match="mask is ambiguous"):
        read_series(write(tmp_path / "mask.h5", {"obs/tdi": compound(GAPS, names="t,X,Y,Z,mask")}))


@pytest.mark.parametrize(("separator", "nan", "end"), [(" ", "nan", ""), (",", "", "\r\n"), ("\t", "NaN", "\n\n")])
def test_text_may_end_in_a_gap(tmp_path, separator, nan, end):
    expected = np.where(TIMES[390] < TIMES, np.nan, CHANNELS)
    rows = [separator.join(map(str, row)).replace("nan", nan) for row in np.vstack([TIMES, expected]).T]
    (tmp_path / "data").write_bytes(("\n".join(rows) + end).encode())
    assert_allclose(read_series(tmp_path / "data", "strain").values, expected, rtol=1e-15, atol=0)


def test_rounded_times_are_placed_across_a_long_gap():
    kept = np.r_[0:5000, 80_000:85_000]
    series = from_arrays(np.round(kept / 3, 3), np.tile(1.0 + kept, (3, 1)), units="strain", generation=1)
    assert_array_equal(series.values[0, kept], 1 + kept)
    assert_allclose(series.fs, 3, rtol=1e-7)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"units": "hertz"}, "laser"),
        ({"generation": 1.5}, "also for TDI 1.5"),
        ({"channels": CHANNELS[:2]}, "shape"),
        ({"channels": 1j * CHANNELS}, "real"),
        ({"flags": np.ones(400)}, "no data are left"),
        ({"times": np.append(TIMES[:-1], 1e12)}, "the last time"),
        ({"times": np.append(TIMES[:-1], TIMES[-2])}, "uneven"),
        ({"times": np.where(GAPS, np.nan, TIMES)}, "time in row 2"),
    ],
)
def test_bad_arrays_are_named(changes, words):
    with pytest.raises(InputError, match=words):
        from_arrays(**{"times": TIMES, "channels": CHANNELS, "units": "strain", "generation": 1} | changes)


@given(st.integers(2, 40), st.integers(1, 3000), st.floats(0, 1), st.floats(0, 1), st.integers(0, 299))
def test_decimation_keeps_the_band_and_folds_nothing_onto_it(factor, block, low, high, gap):
    samples, stop = np.arange(300 * factor), 2 / (3 * factor)
    kept = np.cos(2 * np.pi * low / (3 * factor) * samples + np.arange(3)[:, None])
    values = kept + 10 * np.cos(2 * np.pi * (stop + high * (0.5 - stop)) * samples)
    values[:, gap * factor] = np.nan
    result = np.hstack(list(decimated(np.split(values, samples[block::block], axis=1), factor)))
    places = np.arange(301 - REACH)
    lost = (places < REACH) | ((places > gap - REACH) & (places <= gap + REACH))
    assert_allclose(result, np.where(lost, np.nan, kept[:, ::factor][:, places]), rtol=0, atol=3e-11)


def test_the_factor_suits_the_band_the_segments_and_the_length():
    assert decimation_factor(4, 10**8, 0.01) == 133 and decimation_factor(4, 10**8, 0.01, 400_000) == 128
    assert decimation_factor(4, 10**8, 0.01, 400_009) == 133 and decimation_factor(4, 10**8, 0.01, 400_009, True) == 1
    assert decimation_factor(4, 50_000, 0.01) == 5 and decimation_factor(0.2, 10**8, 0.05) == 1


@pytest.fixture(scope="module")
def fast():
    """Second-generation noise from pytdi, 4e5 s at 0.5 Hz."""
    return xyz(link_noise(201_600, 0.5, np.random.default_rng(2)), 0.5, 2)[:, 800:-800]


def test_decimated_blue_noise_has_the_spectra_of_the_original(fast):
    times, band = 2.0 * np.arange(fast.shape[1]), (1e5, 3e-4, 0.02)
    line = 1e6 * fast.std() * np.sin(2 * np.pi * (1262 * times % 1e4) / 1e4)  # it would fold to 1.2 mHz
    slow = from_arrays(times, fast + line, units="doppler", generation=2, fmax=0.02)
    assert slow.fs == 0.0625
    first, last = (8 * end for end in slow.runs[0])
    ours, theirs = (
        np.abs(segment(each, *band).spectra) ** 2
        for each in (
            TimeSeries(LISA, SECOND, slow.values[:, first // 8 : last // 8], slow.fs),
            TimeSeries(LISA, SECOND, fast[:, first:last], 0.5),
        )
    )
    smooth = np.einsum("fcc->fc", LISA.noise_covariance(np.arange(30, 2001) / 1e5, SECOND.as_aet())).real
    for bins in (slice(0, 200), slice(200, 1700), slice(1700, None)):
        assert_allclose(*((x / smooth)[:, bins].mean(axis=(0, 1)) for x in (ours, theirs)), rtol=0.01)


def test_a_fast_mojito_file_is_fitted_resumed_and_posted(ini, cli, fast):
    flags = np.abs(np.arange(fast.shape[1]) - 90_000) < 1000
    write_mojito("l1.h5", 97729089.33, 2.0, np.where(flags, 1e-10, fast), flags)
    changes = {"params__model": "noise", "params__seglen": 2e4, "params__fmin": 1e-3, "run_params__figures": 0}
    data = loaded(ini, "l1.h5", params__fs=0.5, **changes)
    assert (data.config.params.fs, data.config.params.tstart, data.loaded[0].fs) == (0.5, 97729089.33, 0.5 / 16)
    assert data.loaded[0].stretches[0, 0] == 97729089.33 + 32 * REACH
    assert cli("run", "run.ini")[0] == 0
    fitted = json.loads(Path("out/summary.json").read_text())["parameters"]
    for name, truth in {"noise.log_Np": 9e-42, "noise.log_Na": 3.6e-49}.items():
        assert abs(fitted[name]["mean"] - np.log10(truth)) < 3.5 * fitted[name]["std"] < 0.15
    assert cli("run", "run.ini", "--resume")[0] == 0
    write_mojito("l1.h5", 97729089.33, 2.0, 1.001 * fast, flags)
    assert "contents of its input files" in cli("run", "run.ini", "--resume")[2]
    with pytest.raises(InputError, match=r"sampled at 0\.5 Hz"):
        loaded(ini, "l1.h5", params__fs=0.5 / 16, **changes)
    Path("l1.h5").unlink()
    assert cli("post", "out")[0] == 0
