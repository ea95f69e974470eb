"""Time whole runs with ``sampler = nuts``, each in a new process with nothing compiled before.

    python benchmarks/nuts.py [CASE ...]

Without arguments it runs all cases. The baseline is the time of as many uncompressed likelihood values as the run took
gradients. Run it on an otherwise idle machine.
"""

import sys

from speed import CASES, command, report, uncompressed_call

from bayesmap.config.ini import parse_ini
from bayesmap.pipeline.inputs import resolve_problem


def ini(l_a: int, prior: str = "isotropic", years: int = 1) -> str:
    """The paper's source, away from its position there."""
    text = CASES[16].read_text().replace("31557600 / 4", f"31557600 * {years}").replace("nlive = 500", "sampler = nuts")
    text = text.replace("fs = 0.25", "fs = 0.025") if years > 1 else text  # only to shorten the simulation
    text = text.replace("'theta': pi/2, 'phi': pi/2", "'theta': 1.9, 'phi': 0.6")
    return text.replace("\nlmax = 8", f"\nlmax = {l_a // 2}\nsky_prior = {prior}")


RUNS = {"la16": ini(16), "box": ini(16, "box"), "la32": ini(32), "la64": ini(64), "decade": ini(16, years=10)}

if __name__ == "__main__":
    measured = {name: command("run", RUNS[name]) for name in sys.argv[1:] or RUNS}
    call = uncompressed_call(resolve_problem(parse_ini(RUNS["la16"].replace("fs = 0.25", "fs = 0.025"))).likelihood())
    for name, (elapsed, memory, summary) in measured.items():
        found, stages = summary["diagnostics"], summary["seconds"]
        ratio = f", {found['likelihood_calls'] * call / elapsed:.0f} x baseline" * (name != "decade")
        report(
            f"{name}: whole run", elapsed, f"{memory:.2f} GB, ESS {found['ess']:.0f}, R-hat {found['rhat']:.3f}{ratio}"
        )
        print(f"  {found['likelihood_calls']} gradients;", ", ".join(f"{k} {v:.1f} s" for k, v in stages.items()))
    if {"la16", "decade"} <= set(measured):
        year, decade = (measured[name][2]["seconds"]["sampling"] for name in ("la16", "decade"))
        print(f"sampling ten years takes {decade / year:.2f} times as long as one")
