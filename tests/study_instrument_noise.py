"""Fits of a background to lisainstrument's noise on lisaorbits' Keplerian orbit, through the command line.

python -m tests.study_instrument_noise FOLDER [DAYS]
"""

import sys
from contextlib import chdir
from pathlib import Path

from lisaorbits import KeplerianOrbits

from bayesmap.cli import execute
from tests.instrument_noise import instrument_noise
from tests.outside import write_ldc

STEP = 10.0  # [s]
NOISES = {
    "basic": {"noises": ("test-mass", "oms"), "oms_asds": (6.35e-12, 0, 0, 0, 0, 0)},  # the two that the model has
    "secondary": {},  # also the backlinks, and the readout of the test masses and of the reference beams
    "readout": {"noises": ("test-mass", "oms"), "oms_asds": (6.35e-12, 0, 1.42e-12, 0, 0, 0)},
    "knee": {"testmass_fknees": 8e-4},
}
INI = """
[params]
fmin = 3e-4
fmax = {fmax}
model = noise+powerlaw_isgwb
load_data = 1
datafile = {name}.h5
tdi_gen = 2
{orbit}
[run_params]
nlive = 150
seed = 1
show_progress = 0
out_dir = {out}
"""


def main(folder, days=60.0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        KeplerianOrbits().write("orbits.h5", dt=5e4, size=int(2 * days) + 20, t0=-2e5, mode="w")
        for name, changes in NOISES.items():
            if not Path(f"{name}.h5").exists():
                write_ldc(f"{name}.h5", *instrument_noise(86400 * days, STEP, 0, "orbits.h5", **changes))
            fits = [(8e-3, "orbits = orbits.h5"), (3e-3, "orbits = orbits.h5")] + [(8e-3, "")] * (name == "basic")
            for k, (fmax, orbit) in enumerate(fits):
                print(f"\n{name}, to {fmax} Hz, with {orbit or 'equal arms'}", flush=True)
                Path("run.ini").write_text(INI.format(name=name, fmax=fmax, orbit=orbit, out=f"{name}{k}"))
                execute(["run", "run.ini", "--overwrite"])


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:]))
