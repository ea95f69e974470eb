import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesmap.config.components import build_injection, build_model
from bayesmap.config.ini import config_from, parse_ini, read_ini
from bayesmap.config.values import parse_value
from bayesmap.errors import InputError
from bayesmap.models import Normal, PointSources, SquaredSky, Uniform
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.sphere.frames import unit_vector
from tests.conftest import small_run


def config(**changes):
    return parse_ini(small_run(**changes))


def injecting(sky, **values):
    name, spectrum = f"powerlaw_{sky}", {"alpha": 0.5, "omega0": 5e-11}
    return {
        "inj__injection": f"noise+{name}",
        "inj__truevals": {"noise": {"Np": 9e-42, "Na": 3.6e-49}, name: spectrum | values},
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2/3", 2 / 3),
        ("-np.pi/2", -np.pi / 2),
        ("3*PI**2", 3 * np.pi**2),
        ("0.7-0.3j", 0.7 - 0.3j),
        ("np.log10(9e-42)", np.log10(9e-42)),
        ("np.array([1, np.sqrt(4)])", [1, 2]),
        ("{'a': (1, 2),  # why\n 'b': None,}", {"a": [1, 2], "b": None}),
    ],
)
def test_values(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "open('x', 'w')",
        "os.getcwd()",
        "(1).real",
        "9**9**9**9",
        "[0]*10",
        "1/0",
        "1e999",
        "2^3",
        "{'a': 1, 'A': 2}",
        "[" * 999,
    ],
)
def test_values_that_are_refused(text):
    with pytest.raises(InputError):
        parse_value(text)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  # a remark; 100%\n"),
        lambda text: text.replace("\n", " ; a remark\n"),
        lambda text: text.upper().replace("= OUT", "= out"),
        lambda text: text.replace(" = ", ": ").replace("noise+", "noise + "),
        lambda text: text.replace("nlive = 100", "nlive = 1e2").replace("doInj = 1", "doInj = Yes"),
        lambda text: text.replace("out_dir = out", 'out_dir = "out"\nsample_method = rslice\nNthreads ='),
        lambda text: text.replace("'Np': 9e-42", f"'log_Np': {float(np.log10(9e-42))}"),
    ],
)
def test_a_file_as_people_type_it_means_the_same(tmp_path, retype):
    (tmp_path / "typed.ini").write_bytes(retype(small_run()).encode())
    clean, typed = config(), read_ini(tmp_path / "typed.ini")
    assert (typed.params, typed.run_params) == (clean.params, clean.run_params)
    assert build_injection(typed).fixed == build_injection(clean).fixed


@settings(max_examples=300)
@given(
    st.integers(0, len(small_run())),
    st.integers(0, 8),
    st.text("[]{}():=,'#;+-*/.e019j \n_anp", max_size=8) | st.text(max_size=3),
)
def test_any_edit_gives_a_problem_or_a_clean_error(at, removed, inserted):
    text = small_run()
    try:
        problem = resolve_problem(parse_ini(text[:at] + inserted + text[at + removed :]))
    except InputError as error:
        assert str(error).startswith(("<text>", "'<text>'"))
    else:
        assert problem.model.ndim and problem.tiling.freqs.size


def test_settings_survive_json():
    original = config(
        **injecting("sph", blms=[1, 0.2, 0.5 - 0.1j]),
        run_params__out_dir="100%",
        **{"priors__noise.log_Np": "-42, -40"},
    )
    restored = config_from(json.loads(json.dumps(original.settings())), Path("x"))
    assert restored.settings() == original.settings() and restored.inj == original.inj
    assert restored.run_params.out_dir == "100%"


MISTAKES = [
    ({"params__fmaxx": 1}, ["[params] fmaxx", "Did you mean 'fmax'"]),
    ({"parms__x": 1}, ["section", "'params'"]),
    ({"params__nlive": 100}, ["belongs in [run_params]"]),
    ({"params__model": "noise+powerlaw_isgbw"}, ["[params] model", "'isgwb'"]),
    ({"params__model": "powerlaw_isgwb"}, ["Add noise"]),
    ({"params__model": "noise+powerlaw_sph"}, ["lmax is missing"]),
    ({"params__model": "noise+powerlaw_sph", "params__lmax": 8}, ["nlive = 100", "at least 170"]),
    ({"params__model": "noise+powerlaw_hotpixel"}, ["fixedvals", "theta and phi"]),
    ({"params__fixedvals": {"powerlaw_isgwb": {"alfa": 1}}}, ["'alfa'", "'alpha'"]),
    ({"params__fixedvals": {"powerlaw_sph": {"alpha": 1}}}, ["unknown component"]),
    ({"params__fmax": 0.03}, ["fmax = 0.03", "Nyquist"]),
    ({"params__fmin": 0.02}, ["fmin = 0.02", "not below fmax"]),
    ({"params__duration": 5e4}, ["duration = 50000", "shorter than one segment"]),
    ({"params__duration": 9e9}, ["[params] duration", "samples"]),
    ({"params__fmin": "1 mHz"}, ["[params] fmin = 1 mHz", "without units"]),
    ({"params__fmin": "0,001"}, ["[params] fmin = 0,001"]),
    ({"params__lmax": 1000}, ["[params] lmax = 1000", "32"]),
    ({"params__detectors": "lisa+ligo"}, ["unknown detector 'ligo'"]),
    ({"params__datadomain": "fourier"}, ["time, freq"]),
    ({"params__load_data": 1, "params__datafile": "absent.h5"}, ["datafile = absent.h5", "does not exist"]),
    ({"inj__doInj": 0}, ["there are no data"]),
    ({"run_params__sampler": "emcee"}, ["sampler = emcee", "dynesty"]),
    ({"run_params__nlive": 100.5}, ["nlive = 100.5", "integer"]),
    ({"run_params__colormap": "magna"}, ["'magma'"]),
    ({"run_params__out_dir": None}, ["out_dir is missing"]),
    (injecting("pointsource", theta=63, phi=2), ["theta = 63", "radians"]),
    (injecting("pointsource", theta=1, phii=2), ["'phii'", "'phi'"]),
    (injecting("pointsource", theta=1, phi=2, ra=3, dec=4), ["exactly one of"]),
    (injecting("sph", blms=[1, 2]), ["fill no whole degree"]),
    (injecting("healpix", file="absent.fits"), ["absent.fits does not exist"]),
    (injecting("isgwb", alpha=7), ["powerlaw_isgwb.alpha = 7", "outside its prior", "[priors]"]),
    (injecting("isgwb", omega0=-9), ["omega0 = -9", "log_omega0"]),
    (
        injecting("sph", blms=[1, 4, 0]) | {"params__model": "noise+powerlaw_sph", "params__lmax": 1},
        ["b_1_0 = 4", "isotropic"],
    ),
    ({"priors__noise.log_Np": "-40, -39"}, ["noise.log_Np", "outside its prior"]),
    ({"priors__noise.log_Np": "-39, -44"}, ["[priors] noise.log_np", "below the upper"]),
    ({"priors__noise.log_Np": "1e-44, 1e-39"}, ["looks linear", "log10(1e-44)"]),
    ({"params__fixedvals": {"noise": {"log_Np": 9e-42}}}, ["looks linear"]),
    ({"run_params__out_dir": "run.ini/out"}, ["Choose a folder"]),
    ({"run_params__out_dir": "~runs-of-mine/a"}, ["nobody's home folder"]),
    ({"run_params__out_dir": "a" * 300}, ["so long a name"]),
    ({"inj__gaps": {"length": 1, "every": 1e30}}, ["give seconds"]),
    ({"params__fref": 1e-300}, ["[params] fref"]),
    (injecting("sph", blms=[1e-320, 1, 1]), ["is not zero"]),
    ({"priors__noise.logNp": "-44, -39"}, ["'noise.log_Np'"]),
    ({"priors__noise.log_Np": "gauss(0, 1)"}, ["unknown distribution"]),
]


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(("changes", "words"), MISTAKES)
def test_a_mistake_gets_one_message_before_anything_is_written(ini, cli, command, changes, words):
    status, output, error = cli(command, ini(**changes))
    assert (status, output, error.count("\n")) == (2, "", 1)
    for word in ("run.ini", *words):
        assert word in error
    assert [path.name for path in Path().iterdir()] == ["run.ini"]


def test_a_mistake_does_not_wait_for_the_heavy_libraries(ini):
    script = "import sys; from bayesmap.cli import main; print(main(), {'jax', 'healpy'} & set(sys.modules))"
    arguments = [sys.executable, "-c", script, "run", ini(**injecting("isgwb", alpha=7))]
    assert subprocess.run(arguments, capture_output=True, text=True).stdout == "2 set()\n"


@pytest.mark.parametrize(
    ("sky", "values", "expected"),
    [
        ("pointsource", {"theta": 1.1, "phi": -2}, [(1.1, -2)]),
        ("pointsource", {"lon": 270, "lat": 30}, [(np.pi / 3, 3 * np.pi / 2)]),
        ("pointsource", {"ra": 270, "dec": 66.560708}, [(0, 0)]),  # the north ecliptic pole
        ("twopoints", {"theta_1": 1, "phi_1": 2, "lon_2": 0, "lat_2": 0}, [(1, 2), (np.pi / 2, 0)]),
        ("pointsources", {"thetaphi_list": [(1, 2), (2, 3), (0, 0)]}, [(1, 2), (2, 3), (0, 0)]),
        ("pointsources", {"radec_list": [(90, 23.439292)]}, [(np.pi / 2, np.pi / 2)]),
    ],
)
def test_positions(sky, values, expected):
    (background,) = build_injection(config(**injecting(sky, **values))).backgrounds
    assert_allclose(background.sky.sources, unit_vector(*np.transpose(expected)), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "kind", "degree"),
    [
        ({"params__lmax": 2}, PointSources, np.inf),
        ({"inj__inj_lmax": 3}, SquaredSky, 6),
        ({"inj__inj_lmax": 3, "inj__inj_basis": "pixel"}, PointSources, np.inf),
        ({"params__lmax": 2, "inj__inj_basis": "sph"}, SquaredSky, 4),
    ],
)
def test_skies_are_exact_unless_they_are_cut(changes, kind, degree):
    (background,) = build_injection(config(**injecting("pointsource", theta=1, phi=2), **changes)).backgrounds
    assert (type(background.sky), background.sky.degree) == (kind, degree)


def test_priors_and_fixed_values():
    fixed = {"fixednoise": {"Np": 1e-41, "log_Na": -48}, "powerlaw_sph-B": {"abs_b_1_1": 0.5}}
    priors = {
        "priors__powerlaw_isgwb.alpha": "normal(2/3, 0.1)",
        "priors__powerlaw_isgwb.log_omega0": "log10(1e-12), log10(1e-9)",
    }
    changes = {
        "params__model": "fixednoise+powerlaw_isgwb+powerlaw_sph-B",
        "params__lmax": 1,
        "params__fixedvals": fixed,
    }
    model = build_model(config(**changes, **priors))
    assert model.fixed == {"fixednoise.log_Np": -41, "fixednoise.log_Na": -48, "powerlaw_sph-b.abs_b_1_1": 0.5}
    expected = [
        Normal(2 / 3, 0.1),
        Uniform(-12, -9),
        Uniform(-5, 5),
        Uniform(-21, 9),
        Uniform(-3, 3),
        Uniform(-np.pi, np.pi),
    ]
    assert [model.prior_of(name) for name in model.names] == expected
    assert build_model(config(params__fref=25)).prior_of("powerlaw_isgwb.log_omega0") == Uniform(-14, 8)


def test_alias_and_snr_set_the_true_values():
    changes = {"params__model": "noise+powerlaw_isgwb-a+powerlaw_isgwb-b", "inj__snr": 40}
    problem = resolve_problem(config(**changes, params__alias={"powerlaw_isgwb-b": "powerlaw_isgwb"}))
    assert list(problem.truths) == [
        "noise.log_Np",
        "noise.log_Na",
        "powerlaw_isgwb-b.alpha",
        "powerlaw_isgwb-b.log_omega0",
    ]
    assert problem.truths["powerlaw_isgwb-b.log_omega0"] < np.log10(5e-11) - 0.5
    assert_allclose(problem.injected_snr(), 40, rtol=1e-9, atol=0)


def test_check_prints_an_ini_that_resolves_to_itself(ini, cli):
    status, output, _ = cli("check", ini(run_params__seed=None, params__Shfile="x.npy", run_params__Nburn=5))
    assert status == 0 and not Path("out").exists()
    assert all(words in output for words in ("signal-to-noise ratio", "cost:", "without effect here: Shfile, Nburn"))
    printed = parse_ini(output)
    assert resolve_problem(printed).data.config.settings() == printed.settings()
