"""Time series and sky maps, as other programs and people save them."""

import json
from pathlib import Path

import h5py
import healpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.config.ini import read_ini
from bayesmap.errors import InputError
from bayesmap.instrument import AET, MICHELSON, TDI, XYZ
from bayesmap.io.atomic import atomically
from bayesmap.io.series import read_series
from bayesmap.io.skymaps import read_sky
from bayesmap.pipeline.inputs import resolve_data
from bayesmap.sphere.frames import separation, unit_vector
from bayesmap.sphere.harmonics import real_harmonics
from bayesmap.sphere.healpix import pixel_directions
from tests.outside import write_ldc

TIMES = 1e6 + 2.5 * np.arange(200)
CHANNELS = 1e-21 * np.random.default_rng(0).standard_normal((3, 200))


def table(separator=" ", order=(0, 1, 2, 3), times=TIMES):
    return "".join(separator.join(f"{row[i]:.12e}" for i in order) + "\n" for row in np.vstack([times, CHANNELS]).T)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table().rstrip(),
        table().replace("-", "−"),
        "\ufeff" + table("\t").replace("\n", "\r\n"),
        "# made yesterday\n# t X Y Z\n" + table("   ") + "\n\n",
        "Run 7, LISA\n\nTime [s],X,Y,Z\n" + table(", ").replace("\n", "\n\n", 3) + ",,,\n",
        "t;X;Y;Z\n" + table(";").replace(".", ","),
        '"Z","Y","X","t"\n' + table(",", (3, 2, 1, 0)),
        ",t,X,Y,Z\n" + "".join(f"{i},{row}" for i, row in enumerate(table(",").splitlines(True))),
        table(",").replace("\n", ",\n"),
        "t,X,Y,Z,remark\n" + table(",").replace("\n", ",fine\n"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "data").write_bytes(text.encode())
    series = read_series(tmp_path / "data", "strain")
    assert (series.fs, series.start, series.tdi) == (0.4, 1e6, XYZ)
    assert_allclose(series.values, CHANNELS, rtol=1e-11, atol=0)


@pytest.mark.parametrize(
    ("header", "michelson", "kind"),
    [
        ("t A E T\n", False, AET),
        ("# columns: t A E T\n# -----\n", False, AET),
        ("# t [s], A, E, T in strain\n", False, AET),
        ("seconds,A2,E2,T2\n", False, TDI(2, aet=True)),
        ("", True, MICHELSON),
        ("t X Y Z\n", True, XYZ),
    ],
)
def test_the_header_names_the_channels(tmp_path, header, michelson, kind):
    (tmp_path / "data").write_text(header + table())
    series = read_series(tmp_path / "data", "strain", michelson=michelson)
    assert series.tdi == kind
    assert_allclose(series.values, CHANNELS, rtol=1e-11, atol=0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (table()[:-30], "truncated"),
        (table()[:-3], "truncated"),
        (table()[:-4], "truncated"),
        (table()[:-9], "truncated"),
        (table(times=np.where(TIMES > 1000100, TIMES + 1, TIMES)), "uneven: the time goes from 1000100 to 1000103.5"),
        (table(times=TIMES[::-1]), "uneven"),
        (table().replace(f"{CHANNELS[1, 7]:.12e}", "inf"), "t = 1000017.5 s is not finite"),
        (table(order=(0, 1, 2)), "3 columns"),
        (table(order=(0, 1, 2, 3, 3)), "5 columns"),
        ("", "row of numbers"),
        (table().replace(f"{TIMES[0]:.12e}", "REF!"), "'REF!' in row 1"),
    ],
)
def test_bad_text_is_named(tmp_path, text, words):
    (tmp_path / "data").write_text(text)
    with pytest.raises(InputError, match=words):
        read_series(tmp_path / "data", "strain")


def test_text_needs_its_units(tmp_path):
    (tmp_path / "data").write_text(table())
    with pytest.raises(InputError, match="datatype"):
        read_series(tmp_path / "data")


def test_data_challenge_layout(tmp_path):
    write_ldc(path := tmp_path / "ldc.h5", TIMES, CHANNELS)
    series = read_series(path)
    assert (series.fs, series.start, series.tdi) == (0.4, 1e6, TDI(units="doppler"))
    assert np.array_equal(series.values, CHANNELS)
    assert read_series(path, "strain", 2).tdi == TDI(2)
    with pytest.raises(InputError, match="Set ldc_dataset to one of: obs/tdi"):
        read_series(path, dataset="clean/tdi")
    with h5py.File(path, "a") as file:
        for name, fields in {"second": "t,X2,Y2,Z2", "other": "t,alpha,beta,gamma"}.items():
            file[name] = np.rec.fromarrays([TIMES, *CHANNELS], names=fields)
    assert read_series(path, dataset="second").tdi == TDI(2, units="doppler")
    with pytest.raises(InputError, match="has the fields t, alpha"):
        read_series(path, dataset="other")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_series(path)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"params__tdi_lev": "michelson"},
        {"params__tdi_lev": "aet", "params__tdi_gen": 2, "params__datatype": "doppler"},
    ],
)
def test_simulate_writes_what_datafile_reads_back(ini, cli, kind):
    assert cli("simulate", ini(**kind, params__tstart=4e6, params__model=None))[:2] == (0, "out/data.h5\n")
    (made,) = resolve_data(read_ini("run.ini")).series()
    (read,) = resolve_data(read_ini(ini(params__load_data=1, params__datafile="out/data.h5"))).series()
    assert (read.tdi, read.fs, read.start) == (made.tdi, 0.05, 4e6)
    assert np.array_equal(read.values, made.values)
    with h5py.File("out/data.h5") as file:
        assert file["obs/tdi"].shape == (50_000, 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"params__fs": 0.25}, "fs = 0.25: the file is sampled at 0.05 Hz"),
        ({"params__duration": 2e6}, "holds only 1000000 s"),
        ({"params__tstart": 5e5}, "the file starts at 0 s"),
        ({"params__datatype": "doppler"}, "it says strain"),
        ({"inj__snr": 5}, "simulated with other true values"),
    ],
)
def test_settings_that_disagree_with_the_file(ini, cli, changes, words):
    cli("simulate", ini())
    reading = {"params__load_data": 1, "params__datafile": "out/data.h5"}
    status, _, error = cli("check", ini(**reading, **changes))
    assert status == 2 and words in error
    assert resolve_data(read_ini(ini(**reading, params__duration=3e5))).loaded[0].duration == 3e5


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("frame", [None, "G", "C"])
def test_maps_in_any_ordering_and_frame(tmp_path, cli, nest, frame):
    source = unit_vector(1.1, 2.3)
    there = healpy.Rotator(coord=["E", frame or "E"])(source)
    pixels = 1e-40 * 0.5 ** ((separation(pixel_directions(64), np.array(there)) / 0.3) ** 2)
    stored = healpy.reorder(pixels, r2n=True) if nest else pixels
    healpy.write_map(path := tmp_path / "sky.fits", stored, nest=nest, coord=frame, dtype=float)

    dipole, expected = read_sky(path).multipoles(None, 1)[1:], real_harmonics(1, 1.1, 2.3)[0, 1:]
    assert separation(dipole, expected) < 1e-3
    status, output, _ = cli("metrics", path, "--json")
    measured = json.loads(output)
    assert status == 0 and measured["tp"]["mean"] == 0
    assert_allclose(measured["sp"]["mean"], np.sin(0.15) ** 2, rtol=0.02, atol=0)
    assert separation(unit_vector(**measured["peak"]), source) < 0.02

    path.write_bytes(path.read_bytes()[:20_000])
    status, _, error = cli("metrics", path)
    assert status == 2 and "not a whole HEALPix map" in error


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := Path(tmp_path / "kept.txt")).write_text("old")
    with pytest.raises(OSError), atomically(path) as temporary:
        temporary.write_text("half")
        raise OSError("disk full")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
