import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bayesmap.config.ini import read_ini
from bayesmap.config.sweep import read_sweep
from bayesmap.io.folder import RunFolder
from bayesmap.io.injections import read_injection
from bayesmap.pipeline.cluster import Backlog, Cluster, Job
from bayesmap.pipeline.sweep import sweep
from tests.conftest import small_run
from tests.pages import Read

ROOT = Path(__file__).parents[1]
OMEGA = "truevals.powerlaw_isgwb.omega0"
TINY = {"params__duration": "3e5", "params__fs": 0.025, "run_params__nlive": 50, "run_params__figures": 0}
PRIORS = {"noise.log_Np": (-41.3, -40.8), "noise.log_Na": (-48.7, -48.1), "powerlaw_isgwb.alpha": (0, 1.5)}
PRIORS["powerlaw_isgwb.log_omega0"] = (-10.5, -9.4)
TINY |= {f"priors__{name}": bounds for name, bounds in PRIORS.items()}


@pytest.fixture
def design(ini):
    """Writes a sweep file with a `grid`, a `table` or both, and returns its name."""

    def write(grid="", table="", **changes):
        Path("changes.csv").write_text(table, encoding="utf-8")
        own = "[sweep]\n" + "table = changes.csv\n" * bool(table) + f"[grid]\n{grid}\n"
        Path("sweep.ini").write_text(own + small_run(**changes))
        return "sweep.ini"

    return write


def rows_of(text):
    return {row["name"]: row for row in csv.DictReader(text.splitlines())}


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def test_a_grid_and_a_table_multiply_and_reach_inside_dictionaries(design):
    table = f'name,{OMEGA},priors.noise.log_Np,fixedvals.powerlaw_isgwb.alpha\na,1e-10,"-42, -40",\nb,,,2/3\n'
    configs = read_sweep(design("params.duration = [1e6, 2 * 1e6]\ntdi_lev = xyz, aet", table)).configs(1)
    assert len(configs) == 8
    a, b = configs["a_duration=2000000_tdi_lev=aet"], configs["b_duration=1000000_tdi_lev=xyz"]
    assert (a.params.duration, a.params.tdi_lev, b.params.duration, b.params.tdi_lev) == (2e6, "aet", 1e6, "xyz")
    assert a.inj.truevals["powerlaw_isgwb"] == {"alpha": 2 / 3, "omega0": 1e-10}
    assert b.inj.truevals["powerlaw_isgwb"]["omega0"] == 5e-11
    assert (a.priors, b.priors) == ({"noise.log_np": "-42, -40"}, {})
    assert (a.params.fixedvals, b.params.fixedvals) == ({}, {"powerlaw_isgwb": {"alpha": 2 / 3}})


def test_a_base_is_found_beside_the_sweep_file_and_paths_become_absolute(ini):
    Path("in").mkdir()
    ini("in/base.ini", params__datafile="data.h5")
    Path("in/s.ini").write_text("[Sweep]\nbase = base.ini\n[params]\nfmax = 5e-3\n[grid]\nseed = range(3, 5)\n")
    configs = list(read_sweep("in/s.ini").configs(1).values())
    assert [(c.run_params.seed, c.params.fmin, c.params.fmax) for c in configs] == [(3, 5e-4, 5e-3), (4, 5e-4, 5e-3)]
    assert configs[0].params.datafile == str(Path.cwd() / "data.h5")
    assert configs[0].run_params.out_dir == str(Path.cwd() / "out/seed=3")


def test_seeds_differ_between_runs_and_survive_new_rows(design):
    def seeds(table, seed=1):
        return {name: c.run_params.seed for name, c in read_sweep(design(table=table)).configs(seed).items()}

    few, more = seeds("omega0\n1e-10\n2e-10\n"), seeds("omega0\n3e-10\n2.0e-10\n1e-10\n")
    assert few.items() < more.items() and len(set(more.values())) == 3
    assert set(few.values()).isdisjoint(seeds("omega0\n1e-10\n2e-10\n", seed=2).values())


def test_a_table_may_come_from_a_spreadsheet(design, cli):
    plain = cli("check", design(table="name,omega0,fmax\na,1e-10,\nb,2e-10,0.005\n"))
    assert (
        cli("check", design(table='\ufeffName;omega0;fmax;Notes\r\n"a"; 1E-10;;x\r\n;;;\r\nb;2e-10;0.005;\r\n'))
        == plain
    )
    assert rows_of(plain[1])["a"] == {"name": "a", "status": "pending", "omega0": "1e-10", "fmax": "0.01"}


@pytest.mark.parametrize(
    ("grid", "table", "words"),
    [
        ("", "", "nothing changes"),
        ("durration = 1e6, 2e6", "", "Did you mean 'duration'"),
        ("fmax =", "", "no values"),
        ("out_dir = a, b", "", "same for all runs"),
        ("fmax.x = 1", "", "names no setting"),
        ("fmax = 5e-3, 0.005", "", "two runs are called"),
        ("seed = range(200)\ntstart = range(200)", "", "limit is 10000"),
        ("omega0 = __import__('os').getcwd()", "", "not allowed"),
        ("truevals.powerlaw_isgwb.omega = 1e-10", "", "Did you mean 'omega0'"),
        ("truevals.powerlaw_sph.omega0 = 1e-10", "", "has no effect"),
        ("ess = 100, 200", "", "has no effect"),
        ("fmax = 5e-3", "params.fmax\n4e-3\n", "already changed"),
        ("", "name,fmax\na,5e-3\nb,0.4\n", "run b, line 3 of changes.csv"),
        ("", "name;fmax\na;5,5e-3\n", "decimal point"),
        ("", "name,fmax\na,0,005\n", "line 2 has 3 cells"),
        ("", "name,fmax\n../a,5e-3\n", "cannot name a folder"),
        ("", "fmax,fmin\n5e-3,\n#REF!,\n", "line 3 of changes.csv"),
        ("", "name,fmax\n", "no rows"),
    ],
)
def test_a_mistake_stops_the_sweep_before_anything_starts(design, cli, grid, table, words):
    status, out, err = cli("sweep", design(grid, table))
    assert (status, out) == (2, "") and words in err and err.count("\n") == 1
    assert not Path("out").exists()


def test_commands_and_folders_are_not_mixed_up(design, cli):
    name = design("fmax = 5e-3")
    assert "bayesmap sweep sweep.ini" in cli("run", name)[2]
    assert "not both" in cli("sweep", name, "--workers", 2, "--scheduler", "x")[2]
    with RunFolder(Path("out")).locked():
        assert "in use" in cli("sweep", name)[2]
    Path("out/sweep.csv").write_text("mine")
    assert "already holds sweep.csv" in cli("sweep", name)[2]


def test_an_unreachable_scheduler_is_a_mistake(design, cli, monkeypatch):
    monkeypatch.setattr("bayesmap.pipeline.cluster._CONNECTION_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, _, err = cli("sweep", design("fmax = 5e-3"), "--scheduler", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert status == 2 and "no Dask scheduler answers" in err
    assert "missing port" in cli("sweep", "sweep.ini", "--scheduler", "127.0.0.1")[2]


def test_the_papers_sweep_has_its_tables():
    configs = read_sweep(ROOT / "params/resolution_paper.ini").configs(1)
    assert list(configs) == [f"{number:03}" for number in range(1, 121)]
    single, double = configs["028"], configs["098"]
    assert (single.params.lmax, single.inj.inj_lmax, single.params.duration) == (8, 8, 31557600 / 4)
    assert single.inj.truevals["powerlaw_pointsource"]["omega0"] == 4e-7
    assert (double.params.lmax, double.inj.inj_lmax, double.inj.injection) == (5, 6, "noise+powerlaw_twopoints")
    assert [double.inj.truevals["powerlaw_twopoints"][key] for key in ("phi_1", "phi_2")] == [0, -4 * np.pi / 5]


def test_workers_keep_to_a_shape_and_long_jobs_go_first():
    costs = {"short": 1, "long": 3, "middling": 2}
    backlog = Backlog([Job(shape, print, shape, cost) for shape, cost in costs.items() for _ in range(2)])
    assert [backlog.take(w).name for w in "abbbab"] == ["long", "middling", "middling", "short", "long", "short"]
    assert not backlog


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A scheduler and two worker processes, which work in another directory than the tests."""
    from distributed import Client, LocalCluster

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **local)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_sweep_survives_a_failed_run_and_a_killed_worker_and_restarts(design, cli, client):
    table = f"name,{OMEGA}\ngood,1e-10\nbad,2e-10\n"
    name = design(table=table, run_params__seed=None, run_params__checkpoint_interval=0, **TINY)
    Path("out/bad/run.log").mkdir(parents=True)  # so that this run cannot write its log

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sweep, read_sweep(name), Cluster(client))
        wait_for(lambda: Path("out/good/checkpoint.npz").exists() or running.done())
        (busy,) = (worker for worker, keys in client.processing().items() if any("-good-" in key for key in keys))
        os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)
        assert [row["status"] for row in running.result()] == ["converged", "failed"]
    assert "resuming from" in Path("out/good/run.log").read_text()
    assert "Traceback" in Path("out/sweep.log").read_text()
    rows, summary = rows_of(Path("out/sweep.csv").read_text()), json.loads(Path("out/good/summary.json").read_text())
    assert "run.log" in rows["bad"]["message"] and rows["bad"][OMEGA] == "2e-10"
    assert float(rows["good"]["log_evidence.value"]) == summary["log_evidence"]["value"]
    assert float(rows["good"]["parameters.powerlaw_isgwb.log_omega0.truth"]) == -10
    assert rows["good"]["backgrounds.powerlaw_isgwb.verdict"] == "detected" and rows["good"]["fit.verdict"] == "good"
    page = Read("out/report.html")
    assert "1 converged, 1 failed" in page.verdict and rows["bad"]["message"] in page.texts
    assert "./good/report.html" in page.targets and "powerlaw_isgwb: detected" in Read("out/good/report.html").verdict
    alone = read_ini("out/good/params.ini")
    assert alone.run_params.seed == summary["seed"] and alone.inj.truevals["powerlaw_isgwb"]["omega0"] == 1e-10

    remote, made = ("--scheduler", client.scheduler.address), Path("out/good/summary.json").stat().st_mtime_ns
    status, out, err = cli("sweep", name, *remote)
    assert status == 1 and "1 converged, 1 failed" in out and "1 to run, 1 already finished" in err
    assert "powerlaw_isgwb: 1 detected." in out

    Path("out/bad/run.log").rmdir()
    assert cli("sweep", name, *remote)[0] == 0
    assert rows_of(Path("out/sweep.csv").read_text())["good"] == rows["good"]

    Path("changes.csv").write_text(table.replace("2e-10", "3e-10"))
    status, _, err = cli("sweep", name, *remote)
    assert status == 2 and "the run bad has changed" in err and "3e-10" in err
    assert rows_of(cli("check", name)[1])["bad"]["status"] == "changed"
    assert cli("sweep", name, *remote, "--overwrite")[0] == 0
    truth = rows_of(Path("out/sweep.csv").read_text())["bad"]["parameters.powerlaw_isgwb.log_omega0.truth"]
    assert float(truth) == np.log10(3e-10) and Path("out/good/summary.json").stat().st_mtime_ns == made

    summary["diagnostics"]["converged"] = False
    Path("out/good/summary.json").write_text(json.dumps(summary))
    assert cli("sweep", name, *remote)[0] == 3


def test_a_small_calibration_passes_and_an_overconfident_one_fails(ini, cli, client):
    """It is here, and not among the other tests of calibrations, to share the workers."""
    name = ini(**TINY, run_params__sampler="nuts", run_params__ess=100)
    command = ("calibrate", name, "--scheduler", client.scheduler.address, "--runs")
    assert cli(*command, 2)[0] == 0
    status, out, err = cli(*command, 24)
    assert status == 0 and "PASSED" in out and "22 to run, 2 already finished" in err and "[inj] is not used" in err
    stored = [read_injection(path) for path in sorted(Path("out/injections").iterdir())]
    truths, draws = np.array([each.values[0] for each in stored]), np.array([each.values[1:] for each in stored])
    low, high = np.array([PRIORS[name] for name in stored[0].names]).T
    assert len(np.unique(truths)) == 96 and np.all((low < truths) & (truths < high))
    assert draws[..., 0].std(axis=1).max() < 0.02
    rows = list(csv.DictReader(Path("out/ranks.csv").read_text().splitlines()))
    assert [[int(row[name]) for name in stored[0].names] for row in rows] == (draws < truths[:, None]).sum(1).tolist()
    assert json.loads(Path("out/calibration.json").read_text())["injections"] == 24 and Path("out/pp.png").exists()

    status, _, err = cli(*command, 24, "--overconfidence", 4)  # which halves the intervals
    assert status == 2 and "overconfidence was 1.0 and is now 4.0" in err
    status, out, _ = cli(*command, 24, "--overconfidence", 4, "--overwrite")
    assert status == 4 and "FAILED: the ranks" in out and "multiplied by 4" in out
    assert np.array_equal(read_injection(min(Path("out/injections").iterdir())).values[0], truths[0])


def test_the_local_cluster_stays_on_loopback_and_stops_on_ctrl_c(design):
    import psutil

    command = [sys.executable, "-m", "bayesmap", "sweep", design("fmax = 5e-3", **TINY), "--workers", "1"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its child
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_for(lambda: Path("out/fmax=0.005/run.json").exists() or process.poll() is not None)
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            hosts = {c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"}
        finally:
            os.killpg(process.pid, signal.SIGINT)
        err = process.communicate(timeout=60)[1]
    assert hosts == {"127.0.0.1"}
    assert process.returncode == 130 and "To continue: bayesmap sweep sweep.ini" in err and "Traceback" not in err
    assert rows_of(Path("out/sweep.csv").read_text())["fmax=0.005"]["status"] == "pending"


def test_the_files_of_components_get_absolute_paths(ini):
    entries = {"params__fixedvals": {"tabulated_healpix": {"table": "omega.txt", "file": "sky.fits"}}}
    ini(**entries, inj__population_params={"population": {"popfile": "dwd.h5"}})
    Path("sweep.ini").write_text("[sweep]\nbase = run.ini\n[grid]\nfmax = 4e-3, 5e-3\n")
    for config in read_sweep("sweep.ini").configs(1).values():
        paths = config.params.fixedvals["tabulated_healpix"] | config.inj.population_params["population"]
        assert [*paths.values()] == [str(Path.cwd() / name) for name in ("omega.txt", "sky.fits", "dwd.h5")]
