"""Every example in the manual: its Python is run, and its inis, commands and links are checked."""

import re
import shlex
import shutil
import sys
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesmap.cli import _parser
from bayesmap.config.components import build_injection, build_model
from bayesmap.config.ini import config_from, parse_ini, typed_sections
from bayesmap.config.reference import renewed
from bayesmap.config.sweep import read_sweep
from bayesmap.data import segment
from bayesmap.instrument import LISA, harmonic_response
from bayesmap.io.series import write_series
from bayesmap.sphere.frames import separation
from tests.conftest import small_run

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def run_examples(page, earlier=()):
    """What the Python on a page defines, as if in a notebook that already has the `earlier` names."""
    names = {"__name__": "__main__", **dict(earlier)}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        names = run_examples("tutorial.md")
    names["plt"].close("all")
    return names | {"folder": folder}


def test_the_ini_reference_is_up_to_date():
    assert text_of("ini.md") == renewed(text_of("ini.md")), "run python -m bayesmap.config.reference"


def test_every_page_with_python_is_run():
    run = set(re.findall(r'run_examples\("(\w+\.md)"', Path(__file__).read_text()))
    assert {page for page in PAGES if blocks(page, "python")} == run


def test_the_tutorial_finds_its_source(tutorial):
    posterior = tutorial["posterior"]
    assert posterior.converged and separation(tutorial["sky"].peak, tutorial["source"].sources[0]) < 0.15
    for name, value in tutorial["truth"].items():
        assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < 0.5
    assert tutorial["sp"].mean() == pytest.approx(0.0783, rel=0.15)  # that of an ideal point at l_a = 4
    assert (tutorial["folder"] / "sky.png").exists()


def test_a_model_of_ones_own_is_recovered_by_both_samplers():
    names = run_examples("models.md")
    for posterior in names["posteriors"]:
        assert posterior.converged
        for name, value in names["truth"].items():
            assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < 0.5
    evidences = [(each.log_evidence[-1], each.log_evidence_error[-1]) for each in names["posteriors"]]
    assert abs(evidences[0][0] - evidences[1][0]) < 4 * (evidences[0][1] + evidences[1][1])


def test_the_python_examples_run(tutorial):
    names = run_examples("python.md", tutorial)
    truth = 1e-11 * names["source"].power(16)
    assert (abs(names["clean"] - truth) / names["sigma"]).max() < 4.5 < (truth / names["sigma"]).max()
    assert names["gamma_lm"].shape == names["between"].shape == (2, 2, 3, 3, 25)


def test_the_example_of_data_reads_arrays_and_a_file(tutorial):
    write_series(Path("l1.h5"), [tutorial["simulated"]], {})
    direct = segment(tutorial["simulated"], seglen=1e5, fmin=3e-4, fmax=1e-2)
    assert_allclose(run_examples("data.md", tutorial)["data"].spectra, direct.spectra, rtol=1e-9, atol=0)


def test_the_example_of_checking_detects_the_source(tutorial):
    for name in ("isotropic", "anisotropic"):
        Path("runs", name).mkdir(parents=True)
        shutil.copy(ROOT / "tests/data/result_format2.h5", Path("runs", name, "result.h5"))
    names = run_examples("checking.md", tutorial)
    assert names["checks"].p_value > 1e-3 and list(names["checks"].detections) == ["gw"]
    assert [run["probability"] for run in names["comparison"]["runs"]] == pytest.approx([0.5, 0.5])


def test_the_example_of_populations_resolves_the_loud_binary():
    Path("dwd.csv").write_text("f,h,lat,long\n1e-3,1e-24,0,4\n2e-3,1e-24,0.1,4\n5e-3,1e-21,0,1\n")
    Path("strings.txt").write_text("f omega\n1e-4 1e-9\n1e-2 1e-10\n")
    names = run_examples("populations.md")
    assert (names["dwd"].binaries, names["dwd"].resolved) == (3, 1)
    assert_allclose(names["flat"].spectrum.omega(np.array([1e-3]), np.zeros(1)), 1e-12)


def test_the_script_for_slurm_runs_with_a_local_cluster_in_its_place(monkeypatch):
    from distributed import LocalCluster

    class Local(LocalCluster):
        def __init__(self, queue, cores, processes, memory, walltime):
            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
            super().__init__(
                n_workers=1, threads_per_worker=1, memory_limit=0, processes=False, protocol="tcp", **local
            )

        def scale(self, n=1, jobs=None):
            return super().scale(n)

    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=Local))
    Path("params").mkdir()
    small = small_run(params__model="noise", params__duration=3e5, run_params__figures=0, grid__nlive=100)
    Path("params/resolution_paper.ini").write_text(small)
    assert [row["status"] for row in run_examples("sweep.md")["rows"]] == ["converged"]


def test_the_contributors_spectrum_and_detector_work():
    names = run_examples("contributing.md")
    omega = names["Peak"](fref=1e-3).omega(1e-3 * np.exp([0, 0.5]), np.array([-9, 0.5]))
    assert_allclose(omega, 1e-9 * np.exp([0, -0.5]), rtol=1e-12, atol=0)
    short, long = (harmonic_response(each, [0], [1e-5], lmax=0)[0, 0, 0, 0, 0] for each in (names["SHORT"], LISA))
    assert_allclose(short / long, (1 / 2.5) ** 2, rtol=1e-4, atol=0)  # X goes as the arm's length, at low frequencies


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "ini")])
def test_the_ini_blocks_are_valid_as_changes_to_the_quick_start(page):
    for block in blocks(page, "ini"):
        if "[sweep]" in block:
            shutil.copy(ROOT / "params/paper_la4.ini", ".")
            Path("sources.csv").write_text(blocks(page, "csv")[0])
            Path("sweep.ini").write_text(block)
            assert len(read_sweep("sweep.ini").configs(seed=1)) == 2 * 3 * 2
            continue
        # Lines without a section are of [params], and may be alternatives.
        for text in [block] if block.startswith("[") else [f"[params]\n{line}" for line in block.splitlines()]:
            parse_ini(text)
            if not re.search(r"\.(h5|txt|csv|fits)\b|injdir|tabulated", text):  # the models need no file
                settings = typed_sections((ROOT / "params.ini").read_text(), ROOT)
                for section, values in typed_sections(text, ROOT).items():
                    settings[section] = settings.get(section, {}) | values
                config = config_from(settings, Path(page))
                assert build_model(config).ndim and build_injection(config).backgrounds


def commands(text):
    """The words of each command in code spans, indented lines and an ini's comments, with any options chosen."""
    for code in re.findall(r"`([^`\n]+)`", text) + re.findall(r"^(?:    |# +)(\S.*?)(?:  .*)?$", text, re.MULTILINE):
        for part in code.split("&&"):
            if re.match(r"(bayesmap|python) [a-z-]", part := part.strip().removeprefix(".venv/bin/")):
                yield ["1" if word == "N" else word for word in shlex.split(re.sub(r"[][]", "", part), comments=True)]


def test_the_documented_commands_parse_and_their_files_exist():
    found = [
        words for path in (*PAGES.values(), *ROOT.glob("params/*.ini")) for words in commands(path.read_text("utf-8"))
    ]
    assert len(found) > 50
    for program, *words in found:
        assert all((ROOT / word).exists() for word in words if re.fullmatch(r"params/.*\.ini|.*\.py", word)), words
        if program == "python":
            assert find_spec(words[1]) if words[0] == "-m" else words[0].endswith(".py"), words
            continue
        try:
            _parser().parse_args(words + ["--help"] * (len(words) == 1))  # a command's name alone only mentions it
        except SystemExit as stop:
            assert stop.code == 0, words


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_has_every_page():
    for page, path in PAGES.items():
        assert page == "README.md" or f"](docs/{page})" in text_of("README.md")
        for name, anchor in re.findall(r'(?:\]\(|src=")(?!http)([\w./-]*)(?:#([\w-]+))?[)"]', text_of(page)):
            target = path.parent / name if name else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, name, anchor)


@pytest.mark.parametrize("path", [ROOT / "params.ini", *sorted(ROOT.glob("params/*.ini"))], ids=lambda path: path.name)
def test_the_example_inis_are_valid(path, cli, tmp_path):
    if path.name.startswith("network"):  # in a narrower band: scaling a year to its snr takes seconds
        (path := tmp_path / path.name).write_text(
            (ROOT / "params" / path.name).read_text().replace("fmax = 0.1", "fmax = 1e-3")
        )
    if "load_data" in path.read_text():
        assert cli("simulate", path)[0] == 0
    assert cli("check", path)[0] == 0
