"""How often a right model is said to fit poorly, and how significant a background looks in noise alone.

    python -m tests.study_false_alarms [FITS]

Each fit has its own simulated series, a third of them with gaps.
"""

import sys
from dataclasses import replace
from itertools import cycle

import numpy as np

from bayesmap.inference.goodness import POOR_FIT
from bayesmap.instrument import TDI
from bayesmap.models import Isotropic, SqrtHarmonicSky
from bayesmap.simulation import simulate
from tests.builders import model_of, point, truth
from tests.quick_fit import checked

SPH = SqrtHarmonicSky(2)
CASES = (  # the injected and the fitted sky, and Ω(25 Hz)
    (Isotropic(), Isotropic(), 1e-20),
    (Isotropic(), Isotropic(), 1e-8),
    (point(), point(), 1e-20),
    (point(), point(), 1e-5),
    (point().cut(2), SPH, 1e-7),
)


def one(seed, injected, sky, omega):
    (series,) = simulate(model_of(injected, truth(omega)), 2e6, 0.025, seed, tdi=TDI(1 + seed % 2))
    if seed % 3 == 0:
        series.values[:, (series.times + 1e4 * seed) % 7e5 < 2.5e4] = np.nan
    start = [*truth(max(omega, 1e-9)).values(), *(sky.values_of(point().root(2)) if sky is SPH else [])]
    return checked(model_of(sky), replace(series), start)


def main(count):
    chances, ratios = {}, []
    for seed, (injected, sky, omega) in zip(range(count), cycle(CASES)):
        checks = one(seed, injected, sky, omega)
        for name, chance in (checks.p_values | {"all together": checks.p_value}).items():
            chances.setdefault(name, []).append(chance)
        if omega < 1e-15:
            ratios += [detection.likelihood_ratio for detection in checks.detections.values()]
    levels = 0.1, 0.01, 0.001, POOR_FIT
    print(f"{'fits with p below':17}", *(f"{level:7g}" for level in levels))
    print(f"{'expected':17}", *(f"{level * count:7g}" for level in levels))
    for name, own in chances.items():
        print(f"{name:17}", *(f"{np.sum(np.array(own) < level):7d}" for level in levels))
    print(f"the most significant background in {len(ratios)} fits to noise alone: {max(ratios):.1f} sigma")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
