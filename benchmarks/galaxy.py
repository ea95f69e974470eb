"""Time whole runs with the Galaxy, and with gaps and flexing arms, each in a new process with nothing compiled before.

    python benchmarks/galaxy.py [CASE ...]

Without arguments it runs all cases, at the default rate of 0.25 Hz. Run it on an otherwise idle machine.
"""

import sys

from speed import ROOT, command, report

FOUR_YEARS = (ROOT / "params/galaxy_isotropic.ini").read_text().replace("fs = 0.025\n", "")
YEAR = FOUR_YEARS.replace("4 * 31557600", "31557600")
FREE_SKY = FOUR_YEARS.replace("fixedgalaxy", "sph").replace("[params]", "[params]\nlmax = 8\nsky_prior = isotropic")


def flexing(text: str) -> str:
    gaps = "[inj]\ngaps = {'length': 7 * 3600, 'every': (10 * 86400, 15 * 86400)}"
    return text.replace("[params]", "[params]\nlisa_config = keplerian\ntdi_gen = 2").replace("[inj]", gaps)


POINT = (ROOT / "params/paper_la16.ini").read_text().replace("31557600 / 4", "31557600")
POINT = POINT.replace("nlive = 500", "sampler = nuts")
RUNS = {"template": FOUR_YEARS, "free": FREE_SKY, "year": YEAR, "year-flexing": flexing(YEAR)}
RUNS |= {"point": POINT, "point-flexing": flexing(POINT)}

if __name__ == "__main__":
    seconds = {}
    for name in sys.argv[1:] or RUNS:
        seconds[name], memory, summary = command("run", RUNS[name])
        equal = seconds.get(name.removesuffix("-flexing")) if name.endswith("-flexing") else None
        ratio = f", {seconds[name] / equal:.2f} x equal arms" if equal else ""
        report(f"{name}: whole run", seconds[name], f"{memory:.2f} GB, {summary['fit']['verdict']} fit{ratio}")
        print("  " + ", ".join(f"{stage} {value:.1f} s" for stage, value in summary["seconds"].items()), flush=True)
