import re
from pathlib import Path

import pytest

from bayesmap.config.reference import renewed
from bayesmap.sphere.frames import separation

ROOT = Path(__file__).parents[1]


def test_the_ini_reference_is_up_to_date():
    page = (ROOT / "docs/ini.md").read_text(encoding="utf-8")
    assert page == renewed(page), "run python -m bayesmap.config.reference"


def run_examples(page):
    """What the Python on a page defines, as if in a notebook."""
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    return names


def test_a_model_of_ones_own_is_recovered_by_both_samplers():
    names = run_examples("docs/models.md")
    for posterior in names["posteriors"]:
        assert posterior.converged
        for name, value in names["truth"].items():
            assert abs(posterior[name].mean() - value) < 4 * posterior[name].std() < 0.5
    evidences = [(each.log_evidence[-1], each.log_evidence_error[-1]) for each in names["posteriors"]]
    assert abs(evidences[0][0] - evidences[1][0]) < 4 * (evidences[0][1] + evidences[1][1])


def test_the_python_examples_run():
    names = run_examples("docs/python.md")
    assert names["posterior"].converged and separation(names["sky"].peak, names["source"].sources[0]) < 0.15
    truth = 1e-11 * names["source"].power(16)
    assert (abs(names["clean"] - truth) / names["sigma"]).max() < 4.5 < (truth / names["sigma"]).max()
    assert names["gamma_lm"].shape == names["between"].shape == (2, 2, 3, 3, 25)


@pytest.mark.parametrize("path", [ROOT / "params.ini", *sorted(ROOT.glob("params/*.ini"))], ids=lambda path: path.name)
def test_the_example_inis_are_valid(path, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if path.name.startswith("network"):  # in a narrower band: scaling a year to its snr takes seconds
        (path := tmp_path / path.name).write_text(
            (ROOT / "params" / path.name).read_text().replace("fmax = 0.1", "fmax = 1e-3")
        )
    if "load_data" in path.read_text():
        assert cli("simulate", path)[0] == 0
    assert cli("check", path)[0] == 0
