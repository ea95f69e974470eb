"""Time ``bayesmap check`` on a catalogue of binaries, as a whole process, and give its peak memory.

    python benchmarks/catalogue.py [ldc | mojito | text] [BINARIES]

The catalogue is written to a temporary folder first: 30 million rows take 2.1 GB as HDF5.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

LDC = ("Frequency", "Amplitude", "EclipticLatitude", "EclipticLongitude", "Inclination")
MOJITO = ("GW22FrequencySSBFrame", "Amplitude", "Declination", "RightAscension", "InclinationAngle")
ROW = np.dtype(
    [("Name", "S16"), *((name, "f8") for name in (*LDC, "FrequencyDerivative"))]
    + [(name, "f4") for name in ("InitialPhase", "Polarization")]
)
INI = """
[params]
fmin = 2e-4
fmax = 1e-2
duration = 3.15e7
model = noise+powerlaw_popmap
fixedvals = {'powerlaw_popmap': {'pop_id': 'population'}}
[inj]
injection = noise+population
population_params = {'population': {'popfile': 'catalogue'}}
[run_params]
out_dir = out
"""


def chunks(count, size=500_000):
    """Rows, and their f, h, latitude, longitude and inclination, with dN/df ∝ f^(-11/3) above 0.1 mHz."""
    rng = np.random.default_rng(0)
    for start in range(0, count, size):
        n = min(size, count - start)
        f = np.minimum(1e-4 * (1 + rng.pareto(8 / 3, n)), 0.03)
        h = 1e-23 * (f / 1e-3) ** (2 / 3) * rng.lognormal(size=n)
        place = np.arcsin(np.tanh(rng.normal(-0.1, 0.4, n))), rng.vonmises(-1.6, 4, n)
        yield slice(start, start + n), (f, h, *place, np.arccos(rng.uniform(-1, 1, n)))


def write(path, layout, count):
    if layout == "text":
        with path.open("w") as file:
            file.write(" ".join(LDC) + "\n")
            for _, columns in chunks(count):
                np.savetxt(file, np.transpose(columns), "%.9e")
        return
    with h5py.File(path, "w") as file:
        for rows, columns in chunks(count):
            if layout == "mojito":
                for name, column in zip(MOJITO, columns, strict=True):
                    file.require_dataset(f"Binaries/{name}", (count,), float)[rows] = column
            else:
                table = np.zeros((len(columns[0]), 1), ROW)
                for name, column in zip(LDC, columns, strict=True):
                    table[name][:, 0] = column
                file.require_dataset("sky/dgb/cat", (count, 1), ROW)[rows] = table


def main(layout="ldc", count="3e7"):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "catalogue"), layout, int(float(count)))
        Path(folder, "run.ini").write_text(INI)
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "bayesmap", "check", "run.ini"], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = used.ru_utime + used.ru_stime
    print(f"{count} binaries, {layout}: {wall:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
