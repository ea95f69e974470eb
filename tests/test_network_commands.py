"""``map``, ``forecast``, ``simulate`` and ``run`` for a network, as users run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import healpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.config.components import build_injection, build_model
from bayesmap.config.detectors import build_detectors
from bayesmap.config.ini import parse_ini
from bayesmap.instrument import LISA, TAIJI, TAIJI_M, TIANQIN, XYZ
from bayesmap.io.maps import read_map_result
from bayesmap.io.series import read_series
from bayesmap.sphere.frames import separation, unit_vector
from tests import outside
from tests.conftest import small_run
from tests.pages import Read

SOURCE = {"alpha": 2 / 3, "theta": 1.1, "phi": 2.3, "lmax": 2}
MAP = {
    "params__detectors": "lisa+taiji",
    "params__model": None,
    "params__seglen": 3600,
    "params__fmin": 1e-4,
    "params__duration": 3e6,
    "params__fs": 0.025,
    "params__nside": 8,
    "inj__injection": "noise+powerlaw_truncatedpoint",
    "inj__truevals": {"powerlaw_truncatedpoint": SOURCE},
    "inj__snr": 40,
    "map__lmax": 2,
    "run_params__figures": 0,
}
READING = MAP | {"params__load_data": 1, "params__duration": None, "params__fs": None, "run_params__out_dir": "read"}
NO_INJECTION = dict.fromkeys(["inj__injection", "inj__truevals", "inj__doInj", "inj__snr"])


def summary_of(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_map_writes_its_files_and_post_remakes_them(ini, cli):
    three = {"params__detectors": "TianQin + LISA + Taiji-p", "params__duration": 2e7, "params__fmax": 4e-3}
    status, output, _ = cli("map", ini(**MAP | three, map__realisations=3))
    summary, maps = summary_of(), healpy.read_map("out/map.fits", field=None)
    assert status == 0 and "No structure is seen" in output and maps.dtype.itemsize == 8 and maps.shape == (7, 768)
    assert list(summary["snr"]) == ["total", "lisa+taiji", "lisa+tianqin", "taiji+tianqin"]
    assert_allclose([summary["snr"]["total"], np.linalg.norm([*summary["snr"].values()][1:])], 40, rtol=1e-3, atol=0)
    assert separation(unit_vector(*healpy.pix2ang(8, maps[0].argmax())), unit_vector(1.1, 2.3)) < 0.2
    omega = summary["maps"]["total"]["omega"]
    assert_allclose(4 * np.pi * maps[0].mean(), omega["value"], rtol=1e-2, atol=0)
    assert abs(omega["value"] - np.sqrt(4 * np.pi * summary["c_l"]["injected"][0])) < 3 * omega["error"]

    for command in (
        ["map", "run.ini"],
        ["run", ini("fit.ini", **MAP | three | {"params__model": "noise"}), "--resume"],
    ):
        assert cli(*command)[0] == 2
    shutil.move("out", "moved")
    assert cli("post", "moved")[1] == output.replace("in out", "in moved")
    assert {path.name for path in Path("moved").glob("*.png")} == {
        "map.png",
        "baselines.png",
        "c_l.png",
        "diagnostics.png",
    }
    assert np.array_equal(healpy.read_map("moved/map.fits", field=None), maps)
    page = Read("moved/report.html")
    assert "radiometer: detected" in page.verdict and "No structure is seen" in page.verdict
    assert set(page.images) == {path.read_bytes() for path in Path("moved").glob("*.png")}
    Path("moved/notes.txt").write_text("mine")
    assert cli("map", ini(**MAP | {"run_params__out_dir": "moved"}), "--overwrite")[0] == 0
    assert not [*Path("moved").glob("*tianqin*"), *Path("moved").glob("*.png")] and Path("moved/notes.txt").exists()


def test_files_give_the_map_of_the_injection_however_they_are_named(ini, cli):
    assert cli("simulate", ini(**MAP))[0] == 0
    assert cli("map", ini(**READING, params__datafile="out/data.h5"))[0] == 0
    result = read_map_result("read/map.h5")
    total = result.maps.estimates["total"]
    residual = total.clean(False)[0] - result.truth
    assert residual @ total.fisher @ residual < 27 < total.signal_to_noise  # χ² of 9 modes, at p = 1e-3

    assert cli("map", ini(**MAP))[0] == 0 and summary_of()["maps"] == summary_of("read")["maps"]  # the folder's own
    assert (
        cli("check", ini(**READING | {"params__model": "noise", "params__fmin": 1e-3}, params__datafile="out/data.h5"))[
            0
        ]
        == 0
    )

    for detector in (LISA, TAIJI):
        series = read_series("out/data.h5", detector=detector)
        outside.write_ldc(f"{detector.name} data.h5", series.times, series.values)
    for files in (
        "lisa data.h5, taiji data.h5",
        "'lisa data.h5',\n  'taiji data.h5'",
        {"Taiji": "taiji data.h5", "lisa": "lisa data.h5"},
    ):
        changes = {"params__datafile": files, "params__datatype": "strain", "map__alpha": "2/3"}
        assert cli("map", ini(**READING | NO_INJECTION, **changes), "--overwrite")[0] == 0
        assert_allclose(read_map_result("read/map.h5").maps.estimates["total"].dirty, total.dirty, rtol=1e-9, atol=0)
        swept = {
            "params__model": "noise",
            "params__fmin": 1e-3,
            "run_params__out_dir": "swept",
            "grid__seed": "1, 2",
        }
        assert cli("check", ini(**READING | NO_INJECTION | changes | swept))[::2] == (0, "")


def test_zeros_are_a_gap_and_a_glitch_is_reported(ini, cli):
    assert cli("simulate", ini(**MAP))[0] == 0
    series, ratios = read_series("out/data.h5", detector=TAIJI), []
    for mark in (np.nan, 0, 1e3 * np.abs(series.values).max()):
        series.values[:, 30_000:30_010] = [[mark], [2 * mark], [-mark]]
        outside.write_ldc("taiji.h5", series.times, series.values)
        files = {"params__datafile": "out/data.h5, taiji.h5", "params__datatype": "strain"}
        status, output, _ = cli("map", ini(**READING | NO_INJECTION, **files), "--overwrite")
        assert status == 0 and ("glitch" in output) == (mark > 0)
        ratios.append(summary_of("read")["snr"]["total"])
    assert ratios[0] == ratios[1] > 20


def test_a_file_of_another_triangle_is_refused(ini, cli):
    own = {"params__detectors": "lisa+mine", "params__duration": 1e6}
    assert cli("simulate", ini(**MAP | own, params__triangles={"mine": {"lead": 60}}))[0] == 0
    reading = READING | NO_INJECTION | own | {"params__datafile": "out/data.h5"}
    assert cli("check", ini(**reading, params__triangles={"Mine": {"lead": 60.0, "position_noise": 1e-11}}))[0] == 0
    assert "another orbit for mine" in cli("check", ini(**reading, params__triangles={"mine": {"lead": 20}}))[2]


def test_the_pixel_basis_is_its_own_simulation(ini, cli):
    pixel = {"map__basis": "pixel", "params__nside": 1, "map__keep": 0.5, "map__regularisation": "clamp"}
    assert cli("map", ini(**MAP | pixel))[0] == 0
    result = read_map_result("out/map.h5")
    total = result.maps.estimates["total"]
    residual = total.clean(False)[0] - result.truth
    assert residual @ total.fisher @ residual < 33 and summary_of()["maps"]["total"]["kept"] == 6


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"params__detectors": "lisa"}, ["two or more detectors", "lisa+taiji"]),
        ({"params__detectors": "lisa, taiji"}, ["join the names with +"]),
        ({"params__detectors": "taiji+taiji-p"}, ["named twice"]),
        ({"map__lmax": 100}, ["[map] lmax = 100", "GB of memory", "Lower lmax to 70"]),
        ({"map__basis": "pixel", "params__nside": None}, ["[params] nside = 32", "nside to 20"]),
        ({"params__detectors": "lisa+tianqin"}, ["tianqin is off throughout", "t = 4.87e+06 s"]),
        ({"params__seglen": 1e6}, ["3 segments", "Lower seglen"]),
        ({"inj__snr": 1e7}, ["negative lobes", "Lower omega0 or snr"]),
        ({"map__keep": 91}, ["[map] keep = 91"]),
        ({"params__keep": 0.9}, ["belongs in [map]"]),
        ({"inj__truevals": {"noise-tajii": {}, "powerlaw_truncatedpoint": SOURCE}}, ["Did you mean 'taiji'"]),
        ({"inj__truevals": {"powerlaw_truncatedpoint": SOURCE | {"lmax": 2.5}}}, ["whole number"]),
        ({"inj__injection": "powerlaw_truncatedpoint"}, ["Add noise+"]),
        ({"params__triangles": {"mine": {"arm_length": 2.5e6}}}, ["mine: arm_length", "in m"]),
        ({"params__triangles": {"mine": {"like": "tianqin", "lead": 3}}}, ["unknown parameter 'lead'"]),
        ({"params__load_data": 1, "params__datafile": "a.h5, b.h5, c.h5"}, ["one file for each of lisa, taiji"]),
    ],
)
def test_a_mistake_gets_one_message(ini, cli, changes, words):
    status, output, error = cli("map", ini(**MAP | changes))
    assert (status, output, error.count("\n")) == (2, "", 1) and not Path("out").exists()
    assert all(each in error for each in words), error


def test_files_that_do_not_belong_together_are_refused(ini, cli):
    for name, detector, start in (("a", "lisa", 0), ("b", "taiji", 5e6)):
        alone = {"params__detectors": detector, "params__tstart": start, "run_params__out_dir": name}
        assert cli("simulate", ini(**alone, inj__injection="noise", inj__truevals=None))[0] == 0
    for files, words in (
        ("a/data.h5, b/data.h5", "overlap in time with no other"),
        ("b/data.h5, a/data.h5", "holds the data of taiji, not of lisa"),
        ("a/data.h5", "Give one file for each"),
    ):
        status, _, error = cli("map", ini(**READING | NO_INJECTION, params__datafile=files))
        assert status == 2 and words in error


def test_a_mistake_in_a_map_does_not_wait_for_the_heavy_libraries(ini):
    script = "import sys; from bayesmap.cli import main; print(main(), {'jax', 'healpy'} & set(sys.modules))"
    command = [sys.executable, "-c", script, "map", ini(**MAP | {"map__lmax": 100})]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "2 set()\n"


def test_triangles_and_noise_entries():
    triangles = {
        "twin": {"arm_length": 3e9, "lead": 20, "inclination": -60, "position_noise": 8e-12},
        "Always-On": {"like": "TianQin", "duty": 1},
    }
    config = parse_ini(small_run(params__detectors="lisa+twin+always-on", params__triangles=triangles))
    _, twin, always = build_detectors(config)
    times = np.linspace(0, 3e7, 50)
    for ours, mission in ((twin, TAIJI_M), (always, TIANQIN)):
        assert_allclose(ours.orbit.positions(times), mission.orbit.positions(times), rtol=0, atol=1e-3)
        assert_allclose(
            ours.noise_covariance(times[1:] / 1e9, XYZ),
            mission.noise_covariance(times[1:] / 1e9, XYZ),
            rtol=1e-9,
            atol=0,
        )
    assert always.orbit.observes(times).all()

    values = {"noise": {"Np": 1e-41, "Na": 1e-48}, "noise-TianQin": {"Np": 1e-42, "Na": 1e-47}}
    changes = {"params__detectors": "taiji+lisa+tianqin", "inj__injection": "noise", "inj__truevals": values}
    config = parse_ini(small_run(**changes, params__fixedvals={"noise-taiji": {"log_Na": -48}}))
    assert_allclose(
        list(build_injection(config).fixed.values()), [-41.75, -48.6, -41, -48, -42, -47], rtol=0, atol=0.01
    )
    assert build_model(config).names[:3] == ("noise-taiji.log_Np", "noise-lisa.log_Np", "noise-lisa.log_Na")
    priors = {"priors__noise.log_Np": "-42, -40", "priors__noise-Tian_Qin.log_Na": "-48, -46"}
    model = build_model(parse_ini(small_run(**changes, **priors)))
    assert [model.prior_of(name).bounds[0] for name in ("noise-lisa.log_Np", "noise-tianqin.log_Na")] == [-42, -48]


def test_a_forecast_foretells_the_map_and_leaves_room_for_it(ini, cli):
    name = ini(
        **MAP
        | {
            "inj__snr": None,
            "inj__truevals": {"powerlaw_truncatedpoint": SOURCE | {"omega0": 3e-14}},
            "run_params__figures": 1,
        }
    )
    assert (
        cli("forecast", name)[0] == 0 and cli("forecast", name)[0] == 2 and Path("out/forecast/forecast.png").exists()
    )
    assert (
        cli(
            "map",
            ini(**MAP | {"inj__snr": None, "inj__truevals": {"powerlaw_truncatedpoint": SOURCE | {"omega0": 3e-14}}}),
        )[0]
        == 0
    )
    expected, fisher = summary_of("out/forecast"), read_map_result("out/map.h5").maps.estimates["total"].fisher
    assert_allclose(expected["snr"]["total"], summary_of()["snr"]["total"], rtol=1e-3, atol=0)
    assert_allclose(expected["n_l"]["cross"][2], 5 / fisher.diagonal()[4:].sum(), rtol=0.1, atol=0)

    status, output, _ = cli("forecast", ini(**MAP | NO_INJECTION | {"params__detectors": "taiji"}), "--overwrite")
    assert cli("check", ini(**MAP | NO_INJECTION))[0] == 0
    assert status == 0 and "taiji" in output and not Path("out/forecast/overlap.txt").exists()


@pytest.mark.parametrize("detectors", ["tianqin", "taiji+tianqin"])
def test_a_run_fits_each_detectors_noise(ini, cli, detectors):
    changes = {"params__detectors": detectors, "params__tstart": 4.5e6, "params__fmax": 6e-3, "params__fs": 0.025}
    changes |= {
        "inj__truevals": {"powerlaw_isgwb": {"alpha": 2 / 3, "omega0": 1e-9}},
        "run_params__figures": int("+" in detectors),
    }
    status, _, error = cli("run", ini(**changes))
    summary = summary_of()
    assert status == 0 and not summary["diagnostics"]["warnings"], error
    assert len(summary["parameters"]) == 4 + 2 * detectors.count("+") and ("+" in detectors) == (
        detectors in summary["snr"]
    )
    for found in summary["parameters"].values():
        assert abs(found["mean"] - found["truth"]) < 3.5 * found["std"]
    assert summary["parameters"]["powerlaw_isgwb.log_omega0"]["std"] < 0.05


def test_a_map_of_format_1_opens(cli, tmp_path):
    shutil.copy(Path(__file__).parent / "data/map_format1.h5", tmp_path / "map.h5")
    stored = read_map_result(tmp_path / "map.h5")
    assert list(stored.maps.estimates) == ["lisa+taiji", "total"] and stored.maps.estimates["total"].dirty.shape == (
        2,
        9,
    )
    status, output, _ = cli("post", tmp_path)
    assert status == 0 and "9 / 9" in output and abs(summary_of(tmp_path)["radiometer"]["peak"]["phi"] - 2.3) < 0.1
