"""Time BLIP and bayesmap on the same small inis, as whole processes with nothing compiled before.

    python benchmarks/against_blip.py PATH/TO/BLIPS/run_blip [--limit SECONDS]

BLIP needs an environment of its own, and is stopped at the limit. Run it on an otherwise idle machine.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from speed import command, report

INI = """[params]\nfmin = 3e-4\nfmax = {}\nduration = {}\nnside = 2\nlmax = 1\nmodel = noise+powerlaw_isgwb
[inj]\ndoInj = 1\ninjection = noise+powerlaw_isgwb
truevals = {{'noise': {{'Np': 9e-42, 'Na': 3.6e-49}}, 'powerlaw_isgwb': {{'alpha': 0.667, 'omega0': 1e-9}}}}
[run_params]\nsampler = numpyro\nNburn = 100\nNsamples = 300\nFixSeed = 1\nseed = 1\nout_dir = out/
"""
RUNS = {"3.5 days to 2 mHz": INI.format(2e-3, 3e5), "23 days to 10 mHz": INI.format(1e-2, 2e6)}


def blip(program: str, text: str, limit: float) -> float | None:
    """Its seconds, or None if it was stopped."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.ini").write_text(text)
        began = time.perf_counter()
        try:
            subprocess.run([program, "case.ini"], cwd=folder, timeout=limit, check=True, capture_output=True)
        except subprocess.TimeoutExpired:
            return None
        return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("program", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--limit", type=float, default=3600)
    arguments = parser.parse_args()
    for title, text in RUNS.items():
        ours, theirs = command("run", text)[0], blip(arguments.program, text, arguments.limit)
        least = "" if theirs else "over "
        theirs = theirs or arguments.limit
        report(f"{title}: whole run", ours, f"BLIP {least}{theirs:.0f} s, {least}{theirs / ours:.1f} x")
