"""Time unusual runs as whole processes with nothing compiled before, beside what ``bayesmap check`` expects of them.

    python benchmarks/unusual.py [CASE ...]

Without arguments it runs all cases. Run it on an otherwise idle machine.
"""

import re
import sys

from speed import command, report

from bayesmap.config.ini import parse_ini
from bayesmap.config.sweep import ini_text
from bayesmap.pipeline.check import check

POINT = {"alpha": 2 / 3, "omega0": 2e-11, "theta": 0.7, "phi": 4.1}
GALAXY = {"omega0": 2e-10, "fcut": 1.6e-3, "fscale": 6e-4}
LMC, ISOTROPIC = {"omega0": 5e-12, "alpha2": -1, "fbreak": 3e-3}, {"alpha": 2 / 3, "omega0": 3e-12}


def ini(truevals: dict | None = None, sampler: str = "nuts", **params: object) -> str:
    """A year of a point source, blurred to the l_a = 8 that is fitted, with other `params`."""
    usual = {"fmin": 3e-4, "fmax": 1e-2, "duration": 3.15e7, "fs": 0.05, "model": "noise+powerlaw_sph", "lmax": 4}
    truevals = truevals or {"powerlaw_pointsource": POINT}
    inj = {"injection": "+".join(["noise", *truevals]), "truevals": truevals}
    inj |= {} if "model" in params else {"inj_lmax": 4}
    run_params = {"sampler": sampler, "seed": 5, "out_dir": "out"}
    return ini_text({"params": usual | {"sky_prior": "isotropic"} | params, "inj": inj, "run_params": run_params})


FOUR = {"mwspec_fixedgalaxy": GALAXY, "lmcspec_fixedlmc": LMC, "powerlaw_isgwb": ISOTROPIC}
RUNS = {
    "usual": ini(),
    "dynesty": ini(sampler="dynesty"),
    "month": ini(duration=2.6e6),
    "decade": ini(duration=3.15e8),
    "0.1Hz": ini(fmax=0.1, fs=0.25),
    "0.4Hz": ini(fmax=0.4, fs=1, duration=7.9e6),
    "1e4s": ini(seglen=1e4),
    "1e6s": ini(seglen=1e6),
    "four": ini(FOUR, model="+".join(["noise", *FOUR])),
    "nside256": ini(nside=256),
    "weak": ini({"powerlaw_pointsource": POINT | {"omega0": 3e-14}}),
    "loud": ini({"powerlaw_pointsource": POINT | {"omega0": 1e-8}}),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        expected = re.search(r"calls, (.*) on two cores and (.*)", check(parse_ini(RUNS[name])))
        elapsed, memory, summary = command("run", RUNS[name])
        report(f"{name}: whole run", elapsed, f"{memory:.2f} GB; check expects {expected[1]} and {expected[2]}")
        print("  " + ", ".join(f"{stage} {value:.1f} s" for stage, value in summary["seconds"].items()), flush=True)
