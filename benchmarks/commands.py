"""Time each command as a new process, and its Python counterpart in one that has already done the same job once.

    python benchmarks/commands.py

Both find their code compiled. Run it on an otherwise idle machine.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

from speed import report, seconds
from unusual import ini

from bayesmap.config.ini import read_ini
from bayesmap.pipeline.check import check
from bayesmap.pipeline.compare import compare
from bayesmap.pipeline.forecast import forecast
from bayesmap.pipeline.mapping import run_map
from bayesmap.pipeline.metrics import metrics
from bayesmap.pipeline.post import post
from bayesmap.pipeline.run import run
from bayesmap.pipeline.simulate import simulate
from bayesmap.process import tuned

JOBS = {
    "check fit.ini": lambda: check(read_ini("fit.ini")),
    "simulate fit.ini --overwrite": lambda: simulate(read_ini("fit.ini"), overwrite=True),
    "run fit.ini --overwrite": lambda: run(read_ini("fit.ini"), overwrite=True),
    "post out": lambda: post("out"),
    "metrics out": lambda: metrics("out"),
    "compare out other": lambda: compare(["out", "other"], "compare.png"),
    "map map.ini --overwrite": lambda: run_map(read_ini("map.ini"), overwrite=True),
    "forecast map.ini --overwrite": lambda: forecast(read_ini("map.ini"), overwrite=True),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder), tuned():
        Path("fit.ini").write_text(ini())
        Path("map.ini").write_text(ini(detectors="lisa+taiji").replace("out_dir = out", "out_dir = maps"))
        run(read_ini("fit.ini").updated("params", lmax=1).updated("run_params", out_dir="other", figures=False))
        for words, job in JOBS.items():
            in_python, arguments = seconds(job, 1), [sys.executable, "-m", "bayesmap", *words.split()]
            whole = seconds(partial(subprocess.run, arguments, check=True, capture_output=True))
            report(words, whole, f"from Python {in_python:.2g} s, {in_python / whole:.2f} x")
