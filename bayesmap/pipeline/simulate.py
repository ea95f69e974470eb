"""``bayesmap simulate``."""

from pathlib import Path

from bayesmap.config.ini import RunConfig
from bayesmap.io.series import write_series
from bayesmap.pipeline.claim import claimed_for_simulation, folder_of
from bayesmap.pipeline.inputs import resolve_data


def simulate(config: RunConfig, overwrite: bool = False) -> Path:
    """Write the injection as a time series, and return the file's path. `load_data` is for `run`, which reads it."""
    folder_of(config)
    data = resolve_data(config.updated("params", load_data=False, datafile=None).updated("inj", do_inj=True))
    if config.params.fmin and config.params.fmax:
        data.tiling()  # a band that this series cannot serve is a mistake to hear of now
    with claimed_for_simulation(data, overwrite) as path:
        write_series(path, data.series(), data.recipe())
    return path
