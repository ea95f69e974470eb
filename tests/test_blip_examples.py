"""Ini files with the keys and values of the examples that BLIP ships, of 2024 and of version 2."""

from pathlib import Path

import numpy as np
import pytest

from bayesmap.config.ini import parse_ini
from bayesmap.config.sweep import ini_text
from bayesmap.pipeline.inputs import resolve_problem

NOISE = {"Np": 9e-42, "Na": 3.6e-49}
COLUMNS = ["f", "fdot", "lat", "long", "h", "i", "pol", "phase"]
CATALOGUE = {"popfile": "/absent/catalogue.txt", "columns": COLUMNS, "delimiter": "space", "snr_cut": 7}


def keys(text, **more):
    return dict(pair.split("=") for pair in text.split()) | {key: str(value) for key, value in more.items()}


def example(params, inj, run_params, omega0=5e-8):
    truevals = {"noise": NOISE, "powerlaw_isgwb": {"alpha": 0.667, "omega0": omega0}}
    return {
        "params": keys("model=noise+powerlaw_isgwb") | params,
        "inj": keys("doInj=1 injection=noise+powerlaw_isgwb", truevals=truevals) | inj,
        "run_params": keys("sampler=dynesty FixSeed=1 seed=42 out_dir=./Storage/run/") | run_params,
    }


PARAMS = keys(
    "seglen=1e5 fs=0.25 Shfile=LISA_2017_PSD_M.npy tstart=0 lisa_config=orbiting tdi_lev=xyz datatype=strain",
    datafile="mldc_tdi_withnoise.txt",
    alias={"powerlaw_isgwb": "powerlaw_isgwb"},
)
BRIEF = keys("fmin=3e-4 fmax=2e-3 duration=3e5 nside=1 load_data=0 lmax=1")
RUN = keys(
    "doPreProc=0 projection=E colormap=magma Nthreads=1 nlive=800 Nburn=1000 Nsamples=4000 sample_method=rslice",
    input_spectrum="data_spectrum.npz",
)
OLD_PARAMS = PARAMS | keys("fref=25 hierarchy=fg_scale_heights_full")
OLD_INJ = keys("popfile=/absent/catalogue.txt delimiter=space SNRcut=7", columns=",".join(COLUMNS))
OLD_RUN = RUN | keys("verbose=1 nessai_neurons=scale_default n_neurons=20 reset_flow=16")
OLD_RUN |= keys("checkpoint=0 checkpoint_interval=600")
NEW_INJ = keys("loadInj=0 injdir=./Storage/earlier inj_only=0")
BULGE, DISC = "truncatedpowerlaw_fixedbulge", "truncatedpowerlaw_fixeddisk"

EXAMPLES = {
    "2024_default": example(
        OLD_PARAMS | keys("fmin=2e-4 fmax=7e-3 duration=5e6 nside=2 mldc=0 lmax=2"), OLD_INJ, OLD_RUN
    ),
    "2024_minimal": example(keys("fmin=2e-4 fmax=8e-3 duration=2e6 nside=2 fref=25 lmax=2"), {}, {}),
    "2024_test": example(OLD_PARAMS | BRIEF, OLD_INJ, OLD_RUN | keys("Nburn=100 Nsamples=300")),
    "default": example(
        PARAMS | keys("fmin=1e-4 fmax=1e-2 duration=5e6 nside=32 mldc=0 lmax=2"),
        NEW_INJ | keys("parallel_inj=0", population_params={"population": CATALOGUE | {"name": "MW DWDs"}}),
        RUN | keys("show_progress=1 N_GPU=0 checkpoint=1 checkpoint_at=end"),
    ),
    "simple": example(keys("fmin=1e-4 fmax=1e-2 duration=2e6 nside=2 lmax=2"), {}, {}),
    "test": example(
        PARAMS | BRIEF,
        NEW_INJ | keys("inj_lmax=1", population_params={"population": CATALOGUE}),
        RUN | keys("sampler=numpyro show_progress=1 N_GPU=1 Nburn=100 Nsamples=300 checkpoint=1"),
        omega0=5e-7,
    ),
    "faster_geometry": example(
        BRIEF
        | keys(
            "seglen=1e5 fs=0.25 nside=2 lisa_config=orbiting tdi_lev=xyz load_data=no faster_geometry=yes",
            model=f"noise+{BULGE}+{DISC}+powerlaw_isgwb",
            alias={"noise": "noise", BULGE: BULGE},
        ),
        keys(
            f"doInj=yes inj_only=no inj_lmax=1 injection=noise+{BULGE}+{DISC}",
            truevals={
                BULGE: {"alpha": 0.82, "log_omega0": -8.27, "log_fcut": -2.785, "log_fscale": -3.407},
                DISC: {"alpha": 0.82, "log_omega0": -8.90, "log_fcut": -2.684, "log_fscale": -3.82},
                "noise": NOISE,
            },
        ),
        keys("sampler=numpyro N_GPU=0 Nthreads=1 Nburn=10 Nsamples=40 show_progress=1 checkpoint=false projection=G"),
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_accepted_as_it_stands(name):
    problem = resolve_problem(parse_ini(ini_text(EXAMPLES[name])))
    injection, spectral = problem.data.injection, [each.partition(".")[2] for each in problem.model.names[2:]]
    if name == "faster_geometry":
        assert spectral == ["alpha", "log_omega0", "log_fcut"] * 2 + ["alpha", "log_omega0"]
        assert injection.fixed[f"{DISC}.log_fscale"] == -3.82 and problem.truths[f"{BULGE}.log_fcut"] == -2.785
    else:
        assert spectral == ["alpha", "log_omega0"] and len(problem.truths) == 4
    assert problem.injected_snr() > 10


def test_the_shortest_example_runs(ini, cli):
    Path("blip.ini").write_text(ini_text(EXAMPLES["2024_test"]))
    status, output, _ = cli("run", "blip.ini")
    assert status == 0 and "Converged" in output and np.loadtxt("Storage/run/post_samples.txt").shape[1] == 4
