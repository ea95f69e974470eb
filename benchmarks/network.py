"""Time the network's commands as whole processes, beside the direct sum of Eqs. 26 and 27.

    python benchmarks/network.py [CASE ...]

Without arguments it runs all cases. The baseline integrates the response of every segment and bin on the smallest
grid that resolves its fringe, and adds its terms to the dirty map and the Fisher matrix. It is timed on a slice and
scaled up, and has no simulation. Run this on an otherwise idle machine.
"""

import sys

import numpy as np
from speed import ROOT, command, report, seconds

from bayesmap.config.ini import parse_ini
from bayesmap.data import Tiling
from bayesmap.instrument.response import antenna_patterns
from bayesmap.mapmaking import make_maps
from bayesmap.parallel import in_parallel
from bayesmap.pipeline.mapping import resolve_map
from bayesmap.sphere.quadrature import GaussGrid


def ini(name: str) -> str:
    return (ROOT / f"params/network_{name}.ini").read_text()


PAPER, FURTHER = ini("paper"), 10
RUNS = {
    "l16": ("map", PAPER),
    "further": ("map", PAPER.replace("[map]", f"[map]\nrealisations = {1 + FURTHER}")),
    "l32": ("map", ini("l32")),
    "pixel": ("map", ini("pixel").replace("realisations = 10", "")),
    "long": ("map", PAPER.replace("31557600", "31557600 * 2").replace("3600", "1e5")),
    "small": (
        "map",
        PAPER.replace("31557600", "3e6").replace("tianqin+", "").replace("0.1", "0.01").replace("lmax = 16", ""),
    ),
    "forecast": ("forecast", PAPER),
    "simulate": ("simulate", PAPER),
    "fit": ("run", ini("fit")),
}


def direct_sum(tiling: Tiling, lmax: int, stride: int = 12) -> float:
    """The baseline's seconds on all cores, from one segment of each pair and every `stride`-th bin."""

    def terms(job: tuple[tuple[int, int], np.ndarray]) -> np.ndarray:
        pair, freq = job
        grid = GaussGrid(lmax + tiling.grid.baseline(pair).degree(freq.item()))
        directions, detectors = grid.directions.reshape(-1, 3), [list(tiling.network)[k] for k in pair]
        first, second = (
            antenna_patterns(tdi.mixing(d.arm_phase(freq)), d.orbit.positions(tiling.times[:1])[0], freq, directions)[0]
            for d, tdi in detectors
        )
        gamma = np.einsum("ipn,jpn->ijn", first, second.conj()).reshape(9, *grid.directions.shape[:2]) / 2
        rows = grid.analyse(np.concatenate([gamma.real, gamma.imag]), lmax)
        return np.vstack([rows.T @ rows, np.ones(18) @ rows])

    freqs, total = tiling.freqs[stride // 2 :: stride, None], 0.0
    for pair in tiling.network.pairs.values():
        took = seconds(lambda pair=pair: sum(in_parallel(terms, ((pair, freq) for freq in freqs))), 3)
        total += took * len(tiling.freqs) / len(freqs) * tiling.on[:, pair].all(axis=1).sum()
    return total


if __name__ == "__main__":
    cases = sys.argv[1:] or [*RUNS, "python"]
    measured = {name: command(*RUNS[name]) for name in cases if name in RUNS}
    problem = resolve_map(parse_ini(PAPER))
    for name, (elapsed, memory, summary) in measured.items():
        ratio = (
            f", {direct_sum(problem.tiling, int(name[1:])) / elapsed:.0f} x baseline" if name in ("l16", "l32") else ""
        )
        report(f"{name}: whole process", elapsed, f"{memory:.2f} GB{ratio}")
        print("  " + ", ".join(f"{stage} {took:.1f} s" for stage, took in summary.get("seconds", {}).items()))
    if {"l16", "further"} <= set(measured):
        report("each further realisation", (measured["further"][0] - measured["l16"][0]) / FURTHER)
    if "python" in cases:
        report(
            "l16 from Python",
            seconds(lambda: make_maps(next(problem.realisations()[0]), problem.basis, 3).misfit.p_value),
        )
