"""The hard shell: limits, damaged and pasted input, interruptions, full disks, and the files of earlier versions."""

import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from numpy.testing import assert_allclose

from bayesmap.config.ini import parse_ini, read_ini
from bayesmap.config.sweep import ini_text
from bayesmap.config.values import parse_value
from bayesmap.errors import InputError
from bayesmap.instrument import XYZ
from bayesmap.io.folder import RunFolder
from bayesmap.io.maps import read_map_result, write_map_result
from bayesmap.io.result import read_result, write_result
from bayesmap.io.series import read_series, write_series
from bayesmap.pipeline import forecast, mapping
from bayesmap.pipeline.inputs import resolve_problem
from bayesmap.process import tuned
from tests import study_fuzz
from tests.conftest import small_run
from tests.study_failures import DATA, NETWORK, NOISE


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"params__lmax": 33}, "32"),
        ({"params__nside": 2048}, "1024"),
        ({"params__duration": 2e10}, "10000000000"),
        ({"params__duration": 3e9}, "100000000"),
        ({"params__duration": 2e9, "params__fmax": 0.024}, "40000000"),
        (NETWORK | {"params__duration": 1e10}, "2000000"),
        ({"params__model": "+".join(f"powerlaw_isgwb-{k}" for k in range(30_000))}, "16"),
        ({"params__fmin": "[" * 101 + "1" + "]" * 101}, "100"),
        ({"params__fmin": "(" * 999}, "100"),
        ({"params__fmin": "1+" * 100_000 + "1"}, "100"),
        ({"params__fmin": "1" * 1_000_001}, "1000000"),
        ({"params__fmin": "1\n#" + "-" * 2_000_000}, "2000000"),
    ],
)
def test_past_a_stated_limit_is_refused_at_once(ini, cli, changes, limit):
    stated = (
        (DATA.parents[1] / "docs/ini.md").read_text(encoding="utf-8").partition("## Limits")[2].partition("\n## ")[0]
    )
    name, began = ini(**changes), time.process_time()
    status, _, error = cli("check", name)
    assert status == 2 and limit in error.split(": ")[-1].replace(".", " ").split() and time.process_time() - began < 3
    assert f" {int(limit):,} " in stated and not Path("out").exists()


def test_ten_years_up_to_a_tenth_of_a_hertz_lie_within_the_limits():
    changes = {"params__duration": 3.156e8, "params__fmax": 0.1, "params__fs": 0.25, "params__lmax": 32}
    tiling = resolve_problem(parse_ini(small_run(**changes, params__nside=1024))).tiling
    assert tiling.spans.sum() > 3.15e8 and tiling.freqs[-1] > 0.0999


def test_any_damaged_ini_gets_its_settings_or_one_line_of_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study_fuzz.write_inputs()
    assert {study_fuzz.answer(ini_text(job)) for job in study_fuzz.JOBS} == {0}

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(study_fuzz.damaged_inis())
    def attempt(text):
        assert study_fuzz.answer(text) in (0, 2)

    attempt()


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace("e-", "e−").replace("2/3", "2\u2009/\u200b3"),
        lambda text: text.replace("{'", "{‘").replace(" '", " ‘").replace("'", "’"),
        lambda text: text.replace("= {", '= "{').replace("}}", '}}"').replace("}, ", "},\n  "),
        lambda text: text.replace("= out", "= “out”"),
        lambda text: text.replace("= {", "= '{").replace("}}", "}}'"),
    ],
)
def test_pasted_values_mean_the_same(retype):
    assert parse_ini(retype(small_run())).settings() == parse_ini(small_run()).settings()


def test_a_path_keeps_its_typography():
    assert parse_value("{'file':\u00a0'Ann’s\u00a0map–2.fits'}") == {"file": "Ann’s\u00a0map–2.fits"}


def test_another_encoding_matters_only_in_values():
    assert parse_ini(small_run() + "# r\udce9sum\udce9").params == parse_ini(small_run()).params
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        parse_ini(small_run(params__tdi_lev="a\udce9t"))


_LONG_JOBS = """
import sys, time
from bayesmap.cli import main
from bayesmap.inference import fitting_nuts

def work(job, rng):
    print(flush=True)
    time.sleep(60)

fitting_nuts._fit = lambda shop, *more: shop.map(work, range(99), 99)
sys.exit(main())
"""


def test_an_interruption_does_not_wait_for_the_chains(ini):
    arguments = [sys.executable, "-c", _LONG_JOBS, "run", ini(**NOISE, run_params__sampler="nuts")]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        try:
            said = process.communicate(timeout=10)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and "bayesmap run run.ini --resume" in said
    assert len(RunFolder(Path("out")).read_checkpoint()) == 1


@pytest.mark.parametrize(
    "body",
    [
        "type('Lost', (), {'__del__': lambda self: signal.raise_signal(15)})(); time.sleep(30)",
        "try: signal.raise_signal(15)\n finally: raise ImportError",
    ],
)
def test_an_interruption_is_neither_lost_nor_disguised(body):
    script = f"import signal, time\nfrom bayesmap.stopping import stoppable\ndef job():\n {body}\nexit(stoppable(job))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "bayesmap: interrupted\n")


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("name", "read", "write"),
    [
        ("result_with_checks.h5", read_result, write_result),
        ("map_format1.h5", read_map_result, write_map_result),
        ("data_format1.h5", read_series, lambda path, series: write_series(path, [series], {})),
    ],
)
def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path, monkeypatch, name, read, write):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    contents = read(path := Path(shutil.copy(DATA / name, tmp_path)))
    with pytest.raises(OSError, match=f"{name} could not be written") as caught, files_of_at_most(10_000):
        write(path, contents)
    assert caught.value.errno == errno.EFBIG
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == (DATA / name).read_bytes()


def test_a_cut_off_compilation_does_not_block_the_cache(tmp_path, monkeypatch):
    from jax._src.lru_cache import LRUCache

    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr("os.environ", {})
    (cache := LRUCache(str(tmp_path / "jax"), max_size=10**6)).put("whole", b"1")
    with pytest.raises(OSError), files_of_at_most(10_000):
        cache.put("cut", bytes(20_000))
    with tuned():
        cache.put("next", b"2")
    assert [cache.get(key) for key in ("whole", "cut", "next")] == [b"1", None, b"2"]


def test_a_map_that_was_stopped_starts_again_or_is_finished_by_post(ini, cli, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    for stage in ("_compute", "write_map_products"):
        with monkeypatch.context() as patch:
            patch.setattr(mapping, stage, stop)
            assert cli("map", ini(**NETWORK))[0] == 130
    status, _, error = cli("map", "run.ini")
    assert status == 2 and "bayesmap post out" in error
    assert cli("post", "out")[0] == 0 and Path("out/map.fits").exists()


def test_a_map_assumes_no_slope_that_its_stored_settings_would_refuse(ini, cli):
    status, _, error = cli("map", ini(**NETWORK, inj__truevals={"powerlaw_isgwb": {"alpha": 11, "omega0": 1e-12}}))
    assert status == 2 and "[map] alpha" in error


def test_a_forecast_replaces_a_stopped_one_but_not_a_quicker_twin(ini, cli, monkeypatch):
    assert cli("forecast", ini(**NOISE))[0] == 0
    (summary := Path("out/forecast/summary.json")).unlink()
    assert cli("forecast", "run.ini")[0] == 0
    summary.unlink()
    resolve = forecast.resolve_forecast
    monkeypatch.setattr(forecast, "resolve_forecast", lambda config: summary.write_text("twin") and resolve(config))
    assert cli("forecast", "run.ini")[0] == 2 and summary.read_text() == "twin"


def test_data_of_format_1_open_with_their_truth(ini):
    Path("old").mkdir()
    series = read_series(shutil.copy(DATA / "data_format1.h5", "old/data.h5"))
    assert (series.fs, series.start, series.tdi, series.values.shape) == (0.01, 4e6, XYZ, (3, 1000))
    assert series.values[:, -1].tolist() == [4.205168441705746e-20, -9.269463973688804e-20, 5.0638851056109376e-20]
    changes = dict.fromkeys(["params__duration", "params__fs", "inj__injection", "inj__truevals", "inj__doInj"])
    problem = resolve_problem(read_ini(ini(**changes, params__fmax=4e-3, inj__loadInj=1, inj__injdir="old")))
    assert_allclose(problem.truths["powerlaw_isgwb.log_omega0"], np.log10(5e-10), rtol=1e-12, atol=0)


def test_a_result_with_checks_and_tables_opens(tmp_path, cli):
    result = read_result(shutil.copy(DATA / "result_with_checks.h5", tmp_path / "result.h5"))
    ((freqs, omega),) = result.tables.values()
    assert_allclose([freqs, omega], [[1e-4, 1e-3, 1e-1], [1e-11, 5e-11, 1e-10]], rtol=1e-12, atol=0)
    assert cli("post", tmp_path)[0] == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["backgrounds"]["tabulated_isgwb"]["verdict"] == "detected"
    assert abs(summary["log_evidence"]["value"] + 10522.30) < 0.01
