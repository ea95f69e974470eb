"""``bayesmap simulate``."""

from pathlib import Path

from bayesmap.arrays import on_cpu
from bayesmap.config.ini import RunConfig
from bayesmap.config.observing import orbit_table
from bayesmap.io.series import write_series
from bayesmap.pipeline.claim import claimed_for_simulation, folder_of
from bayesmap.pipeline.inputs import resolve_data


def simulate(config: RunConfig, overwrite: bool = False) -> Path:
    """Write the injection as a time series, and return the file's path. `load_data` and `loadInj` are for `run`."""
    folder_of(config)
    reuses = config.inj.inj_only and config.inj.load_inj  # a contradiction, which is refused
    config = config.updated("params", load_data=False, datafile=None)
    data = resolve_data(config.updated("inj", do_inj=True, load_inj=reuses or None))
    if config.params.fmin and config.params.fmax:
        data.tiling()  # a band that this series cannot serve is a mistake to hear of now
    with claimed_for_simulation(data, overwrite) as path, on_cpu(config.run_params.gpus == 0):
        write_series(path, data.series(), data.recipe(), data.config.settings(), orbit_table(data.config))
    return path
