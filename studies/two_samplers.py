"""Compare NUTS with dynesty: ``bayesmap sweep params/two_samplers.ini``, then ``python -m studies.two_samplers``."""

import numpy as np
import pandas as pd

from studies.tables import read_sweep_table, show, sky_of


def compare(pair: pd.DataFrame) -> pd.Series:
    """The differences between the two runs of one case."""
    nested, nuts = (pair[pair.sampler == sampler].iloc[0] for sampler in ("dynesty", "nuts"))
    first, second = (sky_of(run.folder).maps(32).mean for run in (nested, nuts))
    row = {"map difference / peak": np.abs(second - first).max() / first.max()}
    for column in ("sp.mean", "tp.mean", "seconds.sampling"):
        row |= {f"{column} {run.sampler}": run[column] for run in (nested, nuts)}
    row["ln Z difference"] = nuts["log_evidence.value"] - nested["log_evidence.value"]
    row["its error"] = np.hypot(nuts["log_evidence.error"], nested["log_evidence.error"])
    return pd.Series(row)


if __name__ == "__main__":
    cases = read_sweep_table("two_samplers").groupby(["injection", "l_a", "sky_prior"])
    show("NUTS against dynesty", cases[["sampler", "folder", *cases.obj.filter(like=".")]].apply(compare))
