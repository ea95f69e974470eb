"""Reading the sweeps below ``runs/``, and printing what is found."""

from pathlib import Path

import pandas as pd

from bayesmap.inference import SkyPosterior
from bayesmap.instrument import YEAR
from bayesmap.pipeline.stored import open_run, skies_of


def read_sweep_table(sweep: str) -> pd.DataFrame:
    """The table of ``params/SWEEP.ini``, with short names for the sky's columns, and `l_a`, `months` and `folder`."""
    folder = Path("runs") / sweep
    if not (folder / "sweep.csv").exists():
        raise SystemExit(f"{folder} holds no table. Run: bayesmap sweep params/{sweep}.ini")
    table = pd.read_csv(folder / "sweep.csv", dtype={"name": str}, index_col="name")
    if unfinished := list(table.index[table.status.isin(["pending", "failed"])]):
        raise SystemExit(f"{len(unfinished)} runs in {folder} have no result, such as {unfinished[0]}")
    table = table.rename(columns=lambda name: name.removeprefix("skies.powerlaw_sph."))
    table["l_a"], table["folder"] = 2 * table.lmax, [folder / name for name in table.index]
    if "duration" in table:
        table["months"] = (12 * table.duration / YEAR).round().astype(int)
    return table


def sky_of(folder: Path) -> SkyPosterior:
    """The one fitted sky of a run."""
    return skies_of(*open_run(folder))[1][0]


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    """Print a table under its title."""
    print(f"\n{title}\n{table.to_string(float_format=lambda value: f'{value:.3g}')}")
