"""What the reports say, that users' text stays text in them, and which files they may replace."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bayesmap.config.sweep import read_sweep
from bayesmap.errors import InputError
from bayesmap.io.folder import RunFolder
from bayesmap.io.report import Finding, Link, Page, Picture, Table, report_path, write_report
from bayesmap.io.result import read_result, write_result
from bayesmap.pipeline.pages.fit import fit_page
from bayesmap.pipeline.pages.parts import place
from bayesmap.pipeline.pages.sweep import MOST_ROWS, sweep_page
from bayesmap.pipeline.post import write_products
from bayesmap.pipeline.stored import open_run
from tests.conftest import small_run
from tests.pages import Read

MARKUP = "a<b>&amp;\"'{{ 7 * 7 }}<script>"


def page_of(text, kind="run"):
    table = Table(text, [text, text], [[text, text], [Link(text, text), text]], text)
    return Page(kind, text, text, [Finding("good", text, [text])], [table], [Picture(b"", text)], [table])


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """A released result of a free sky, in a folder with markup in its name, and its summary."""
    (folder := tmp_path_factory.mktemp("report") / MARKUP).mkdir()
    shutil.copy(Path(__file__).parent / "data/result_format1.h5", folder / "result.h5")
    (folder / "corner.png").write_bytes(b"drawn earlier")
    (folder / "mine.png").write_bytes(b"the user's")
    result, config = open_run(folder)
    return folder, result, write_products(RunFolder(folder), result, config.updated("run_params", figures=False))


@given(st.text(st.sampled_from("<>&\"'/{}%#:;=! \\abΩ"), min_size=1).filter(str.strip))
@example(MARKUP)
@example("</title></style><!-- javascript://host")
def test_text_stays_text_wherever_it_stands(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.html"
    write_report(path, page_of("plain"))
    plain = Read(path)
    write_report(path, page_of(text))
    page = Read(path)
    assert page.tags == plain.tags and page.texts == [each.replace("plain", text) for each in plain.texts]
    assert all(target.startswith(("#", "./", "data:image/png;")) for target in page.targets)


def test_a_name_that_is_not_utf8_leaves_the_page_readable(tmp_path):
    write_report(tmp_path / "page.html", replace(page_of("x"), title=b"caf\xe9".decode(errors="surrogateescape")))
    assert "caf?" in Read(tmp_path / "page.html").texts


def test_a_place_is_given_in_degrees_of_longitude_and_latitude():
    assert place({"theta": 2.0944, "phi": 4.7124}) == "ecliptic longitude 270.0°, latitude -30.0°"


def test_a_fit_has_its_verdict_first_and_needs_no_other_file(fit):
    folder, result, summary = fit
    page = Read(folder / "report.html")
    assert MARKUP in page.texts and not {"script", "link", "b"} & {tag for tag, _ in page.tags}
    assert page.images == [b"drawn earlier"] and all(target.startswith(("#", "data:")) for target in page.targets)
    assert "powerlaw_sph: not checked" in page.verdict and "brightest" not in page.verdict
    assert f"Converged, with {result.posterior.ess:.0f} effective" in page.verdict and "describes the" in page.verdict
    row, alpha = page.texts.index("powerlaw_sph.alpha"), summary["parameters"]["powerlaw_sph.alpha"]
    expected = [alpha[key] for key in ("median", "std", "q025", "q975", "truth")]
    assert [*map(float, page.texts[row + 1 : row + 6])] == pytest.approx(expected, rel=0, abs=alpha["std"] / 10)
    assert page.texts.index("Verdict") < row < page.texts.index("[params]")
    assert page.texts[page.texts.index("model") + 1] == result.settings["params"]["model"]
    assert (folder / "report.html").stat().st_mtime_ns <= (folder / "summary.json").stat().st_mtime_ns


def test_a_detection_has_a_place_and_every_warning_is_in_the_verdict(fit):
    folder, result, summary = fit
    detected = summary | {"backgrounds": {"powerlaw_sph": {"verdict": "detected", "reason": "9.0 sigma"}}}
    found = fit_page(folder, result, detected).verdict[0]
    assert found.tone == "good" and place(summary["skies"]["powerlaw_sph"]["peak"]) in " ".join(found.lines)
    fixed = detected | {"skies": {"powerlaw_sph": {"peak": {"theta": 1.0, "phi": 2.0}}}}
    assert "was not fitted" in fit_page(folder, result, fixed).verdict[0].lines[-1]

    for verdict, tone in (("poor", "bad"), ("good", "doubt")):
        diagnostics = summary["diagnostics"] | {"converged": False, "warnings": ["NOT CONVERGED: few.", "An edge."]}
        troubled = summary | {"diagnostics": diagnostics, "fit": summary["fit"] | {"verdict": verdict}}
        findings = fit_page(folder, result, troubled).verdict
        assert findings[1] == ("bad", "Not converged", ["Few."]) and findings[-1][::2] == (tone, ["An edge."])


def test_only_a_runs_own_report_is_replaced_or_removed(tmp_path):
    folder, mine = RunFolder(tmp_path), tmp_path / "report.html"
    mine.write_text("<!DOCTYPE html>\nmy notes on bayesmap")
    assert not folder.outputs()
    for kind in ("run", "run", "compare"):
        write_report(report_path(tmp_path, kind), page_of("x", kind))
    assert folder.outputs() == [tmp_path / "run-report.html"]
    for remove in (folder.remove_figures, lambda: folder.clear([])):
        write_report(report_path(tmp_path, "run"), page_of("x"))
        remove()
        assert {path.name for path in tmp_path.iterdir()} == {"report.html", "compare-report.html"}
    assert mine.read_text().endswith("my notes on bayesmap")
    (tmp_path / "run-report.html").mkdir()
    with pytest.raises(InputError, match="Rename one"):
        report_path(tmp_path, "run")


def test_a_comparison_names_the_winner_and_spares_a_runs_report(fit, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fit[0], tmp_path / "best"))
    own, result = Path("report.html").read_bytes(), read_result("result.h5")
    Path(MARKUP).mkdir()
    posterior = replace(result.posterior, log_evidence=result.posterior.log_evidence - 40)
    settings = result.settings | {"run_params": result.settings["run_params"] | {"nlive": 123}}
    write_result(Path(MARKUP, "result.h5"), replace(result, posterior=posterior, settings=settings))

    status, output, _ = cli("compare", MARKUP, "../best", "--json", "--figure", "both.pdf")
    page = Read(json.loads(output)["report"])
    assert status == 0 and Path("compare-report.html").exists() and page.images[0].startswith(b"\x89PNG")
    assert "The data prefer ../best" in page.verdict and f"Against {MARKUP}" in page.verdict
    assert "very strong: ln B = -40.00" in page.verdict
    assert page.texts[page.texts.index("[run_params] nlive") + 2] == "123"
    Path("mine.html").write_text("<p>Mine</p>")
    refused = {"report.html": "exists", "mine.html": "exists", "result.h5": ".html", "no/x.html": "cannot be written"}
    for path, message in refused.items():
        status, _, error = cli("compare", MARKUP, "../best", "--report", path)
        assert status == 2 and message in error
    assert Path("report.html").read_bytes() == own


@pytest.mark.parametrize("figures", [0, 1])
def test_the_largest_sweep_is_a_small_page_that_hides_no_failure(tmp_path, figures):
    (tmp_path / "s.ini").write_text("[grid]\nfmax = 5e-3, 1e-2\n" + small_run(run_params__figures=figures))
    done = {"status": "converged", "message": "", "fit.verdict": "good", "backgrounds.x.verdict": "detected"}
    rows = [{"name": f"r{k}", "fmax": (k + 1) / 1e6, "backgrounds.x.significance": k / 2} | done for k in range(9999)]
    rows.append({"name": "last", "fmax": 1e-2, "status": "failed", "message": MARKUP})
    (tmp_path / "r7").mkdir()
    write_report(tmp_path / "r7/report.html", page_of("r7"))
    write_report(path := tmp_path / "report.html", sweep_page(tmp_path, read_sweep(tmp_path / "s.ini"), rows, True))
    page = Read(path)
    assert "x: 9999 detected" in page.verdict and "9999 converged, 1 failed" in page.verdict and MARKUP in page.texts
    assert page.texts[page.texts.index("r7") :][:6] == ["r7", "converged", "8e-06", "good", "detected", "3.5"]
    assert [target for target in page.targets if target.startswith(".")] == ["./r7/report.html"]
    assert f"first {MOST_ROWS} of 10000" in page.text and path.stat().st_size < 3e5 and len(page.images) == figures
