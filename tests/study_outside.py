"""Fit years of outside data with flexing arms, second-generation TDI and gaps.

    python -m tests.study_outside FOLDER [SEEDS]

Each seed takes about two minutes. It prints how many standard deviations each parameter lies from the truth.
"""

import sys
from pathlib import Path

import numpy as np

from bayesmap.config.ini import parse_ini
from bayesmap.pipeline.run import run
from tests import outside

TRUTH = [np.log10(9e-42), np.log10(3.6e-49), 2 / 3, np.log10(4e-8), 1.1, 2.3]
INI = """[params]\nfmin = 2e-4\nfmax = 1e-2\nfref = 25\nmodel = noise+powerlaw_pointsource\nload_data = 1\ntdi_gen = 2
datafile = {0}/data.h5\norbits = {0}/orbits.h5
[run_params]\nsampler = nuts\nseed = 1\nfigures = 0\nshow_progress = 0\nout_dir = {0}/fit"""

if __name__ == "__main__":
    for seed in range(1, 1 + int(sys.argv[2] if len(sys.argv) > 2 else 4)):
        (folder := Path(sys.argv[1]) / str(seed)).mkdir(parents=True)
        orbits = outside.write_keplerian_orbits(folder / "orbits.h5")
        times, channels = outside.point_source_data(orbits, 0.0, 31557600, *TRUTH[4:], 4e-8, seed, flexing=True)
        outside.write_ldc(folder / "data.h5", times, outside.with_gaps(times, channels, seed))
        summary = run(parse_ini(INI.format(folder)))
        found = zip(summary["parameters"].items(), TRUTH, strict=True)
        pulls = [f"{name} {(own['mean'] - truth) / own['std']:+.1f} x {own['std']:.2g}" for (name, own), truth in found]
        print(f"seed {seed}: p = {summary['fit']['p_value']:.2g},", ", ".join(pulls), flush=True)
