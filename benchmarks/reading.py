"""Time the reading of two years at 4 Hz, as a whole process: ``bayesmap check`` reads, filters and decimates it all.

    python benchmarks/reading.py [mojito] [ldc] [--years 2]

Each file takes 6 to 8 GB in the temporary folder, and is removed again. Run it on an otherwise idle machine.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from speed import command, report

from bayesmap.instrument import YEAR

FS, BLOCK = 4.0, 2**20
INI = """
[params]
load_data = 1
datafile = {path}
tdi_gen = 2
fmin = 3e-4
fmax = 1e-2
model = noise

[run_params]
out_dir = out
"""


def blocks(size: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """The rows, times, noise and flags of each block, with a gap of seven hours every twelve days."""
    noise = 1e-20 * np.random.default_rng(0).standard_normal((3, BLOCK))
    for at in range(0, size, BLOCK):
        times = 9.7e7 + np.arange(at, min(at + BLOCK, size)) / FS
        yield slice(at, at + len(times)), times, noise[:, : len(times)], times % (12 * 86400) < 7 * 3600


def write_mojito(file: h5py.File, size: int) -> None:
    """Compressed, as the mojito package writes it."""
    file.attrs["laser_frequency"] = laser = 2.816e14
    file.create_group("tdis/sampling").attrs.update(t0=9.7e7, dt=1 / FS, size=size)
    names = {"X2": "f8", "Y2": "f8", "Z2": "f8", "tdi_flags": "i8"}
    datasets = [file.create_dataset(f"tdis/{name}", (size,), kind, compression="lzf") for name, kind in names.items()]
    for rows, _, noise, flags in blocks(size):
        for dataset, values in zip(datasets, [*laser * noise, flags.astype(int)], strict=True):
            dataset[rows] = values


def write_ldc(file: h5py.File, size: int) -> None:
    table = file.create_dataset("obs/tdi", (size, 1), [(name, float) for name in "tXYZ"])
    for rows, times, noise, flags in blocks(size):
        table[rows] = np.column_stack([times, *np.where(flags, np.nan, noise)]).view(table.dtype)


def main() -> None:
    writers, parser = {"mojito": write_mojito, "ldc": write_ldc}, argparse.ArgumentParser()
    parser.add_argument("layouts", nargs="*", default=list(writers))
    parser.add_argument("--years", type=float, default=2)
    arguments = parser.parse_args()
    for layout in arguments.layouts:
        with tempfile.TemporaryDirectory() as folder:
            with h5py.File(path := Path(folder, "data.h5"), "w") as file:
                writers[layout](file, round(arguments.years * YEAR * FS))
            elapsed, memory, _ = command("check", INI.format(path=path))
            report(
                f"{layout}: {arguments.years:g} years, {path.stat().st_size / 1e9:.1f} GB", elapsed, f"{memory:.2f} GB"
            )


if __name__ == "__main__":
    main()
