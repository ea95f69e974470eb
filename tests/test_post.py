"""The steps from samples to maps, metrics and figures."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import healpy
import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from bayesmap.inference import SkyPosterior
from bayesmap.models import SqrtHarmonicSky
from bayesmap.plotting.sky import draw_sky
from bayesmap.sphere import healpix
from bayesmap.sphere.harmonics import to_complex
from bayesmap.sphere.metrics import find_spots
from tests.builders import model_of, point

WITHOUT_FIGURES = """
import sys
from dataclasses import replace
from pathlib import Path

from bayesmap.io.folder import RunFolder
from bayesmap.io.result import write_result
from bayesmap.pipeline.post import write_products
from bayesmap.pipeline.stored import open_run

result, config = open_run(".")
config = config.updated("run_params", figures=False)
write_result(Path("result.h5"), replace(result, settings=config.settings()))
write_products(RunFolder(Path()), result, config)
assert "matplotlib" not in sys.modules
from healpy import mollview
"""


@pytest.mark.parametrize(
    ("nside", "pixels"), [(1, slice(None)), (3, slice(None)), (8, slice(5, 9)), (8, slice(99, 999))]
)
def test_synthesis_agrees_with_healpy(nside, pixels):
    coefficients = np.random.default_rng(0).normal(size=(2, 100))
    expected = [healpy.alm2map(alm, nside)[pixels] for alm in np.ascontiguousarray(to_complex(coefficients))]
    assert_allclose(healpix.synthesise(coefficients, nside, pixels), expected, rtol=0, atol=1e-11)


def test_the_second_peak_is_the_highest_local_maximum_outside_the_first_spot():
    maps = np.random.default_rng(0).random((1000, 48)) ** 6  # on so few pixels, many peaks end a ring
    spots, around = find_spots(maps), healpy.get_all_neighbours(2, np.arange(48))
    is_maximum = maps >= np.where(around < 0, 0, maps[:, around]).max(axis=1)
    heights = maps * (is_maximum & ~spots.regions[0])
    assert np.array_equal(spots.peaks[1], heights.argmax(axis=1))
    assert np.array_equal(spots.ratio, heights.max(axis=1) / maps.max(axis=1))


def test_figures_can_be_left_to_post(tmp_path, cli):
    shutil.copy(Path(__file__).parent / "data" / "result_format1.h5", tmp_path / "result.h5")
    subprocess.run([sys.executable, "-c", WITHOUT_FIGURES], cwd=tmp_path, check=True)
    assert not list(tmp_path.glob("*.png"))
    without = json.loads((tmp_path / "summary.json").read_text())["skies"]

    status, output, _ = cli("post", tmp_path)
    assert status == 0 and "the data measure" in output and (tmp_path / "narrowing_powerlaw_sph.png").exists()
    assert "powerlaw_sph: not checked" in output  # a released result holds no residuals
    assert json.loads((tmp_path / "summary.json").read_text())["skies"] == without
    table = np.genfromtxt(tmp_path / "narrowing_powerlaw_sph.txt", names=True)
    for name in ("l", "posterior", "direct", "modes", "prior_std"):
        assert_allclose(table[name], without["powerlaw_sph"]["narrowing"][name], rtol=1e-5, atol=0)


def test_one_panel_has_its_contour_around_the_true_source():
    sky, source = SqrtHarmonicSky(4), point(1.1, 2.3)
    values = np.append([0, -9], sky.values_of(source.root(4)))[None]
    axes = Figure().add_subplot(projection="mollweide")
    draw_sky(axes, SkyPosterior(model_of(sky).backgrounds[0], values, source.sources), colorbar=False)
    (star,), place = axes.lines[0].get_xydata(), [-2.3, np.pi / 2 - 1.1]
    assert_allclose(star, place, rtol=1e-9, atol=0)
    (contour,) = (drawn for drawn in axes.collections if isinstance(drawn, ContourSet))
    assert contour.get_paths()[0].contains_point(place) and axes.figure.axes == [axes]
