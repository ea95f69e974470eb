"""``result.h5``: everything from which the maps, metrics and figures of a run are made."""

import json
from dataclasses import asdict, dataclass, field, fields
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.inference.causes import NullChannel, Shares
from bayesmap.inference.checks import Checks
from bayesmap.inference.convergence import Chains
from bayesmap.inference.detection import Detection
from bayesmap.inference.fingerprint import Fingerprint
from bayesmap.inference.glitches import Glitch
from bayesmap.inference.goodness import Picture, Scale
from bayesmap.inference.posterior import Posterior
from bayesmap.inference.spectra import SpectralFit
from bayesmap.io.atomic import buffered

FORMAT = 2
"""The newest that is read. It adds Markov chains, so a result without them is written in format 1."""

_DIMENSIONS = {
    "log_evidence": ("iteration",),
    "log_evidence_error": ("iteration",),
    "order": ("chain", "draw"),
    "mode": ("draw",),
    "weights": ("modes",),
    "weight_errors": ("modes",),
    "scores": ("row", "time", "band"),
    "time_edges": ("time_edge",),
    "band_edges": ("band_edge",),
    "freqs": ("band",),
    "data": ("channel", "band"),
    "scatter": ("channel", "band"),
    "total": ("quantile", "channel", "band"),
    "components": ("quantile", "component", "channel", "band"),
}


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known about the injection. It is empty for outside data."""

    values: dict[str, float]  # by parameter
    sources: dict[str, list[list[float]]]  # by fitted background: unit vectors to the point sources
    omega: dict[str, list[float]]  # by injected background: Ω at the frequencies of the `SpectralFit`


@dataclass(frozen=True, eq=False)
class Result:
    """A finished fit."""

    settings: dict[str, dict[str, Any]]  # resolved, with the seed
    posterior: Posterior
    spectra: SpectralFit
    truth: Truth
    snr: dict[str, float]
    seconds: dict[str, float]
    stretches: list[list[list[float]]] | None = None  # `TimeSeries.stretches` of each file that was read
    tables: dict[str, tuple[np.ndarray, ...]] = field(default_factory=dict)  # `RunConfig.tables`
    fingerprint: Fingerprint | None = None  # version 0.1 stored none
    checks: Checks | None = None  # nor these


def _write_group(file: h5netcdf.File, name: str, contents: dict[str, Any], dimensions: tuple[str, ...] = ()) -> None:
    """Arrays become variables and numbers attributes."""
    group = file.create_group(name)
    for key, value in contents.items():
        if isinstance(value, np.ndarray):
            axes = dimensions or _DIMENSIONS[key]
            for axis, size in zip(axes, value.shape, strict=True):
                if axis not in group.dimensions:
                    group.dimensions[axis] = size
                    group.create_variable(axis, (axis,), data=np.arange(size))
            group.create_variable(key, axes, data=value)
        else:
            group.attrs[key] = value


def _read_group(group: h5netcdf.Group) -> dict[str, Any]:
    numbers = {key: value.item() for key, value in group.attrs.items()}
    return numbers | {key: value[...] for key, value in group.variables.items() if key not in group.dimensions}


def _write_tables(file: h5netcdf.File, tables: dict[str, tuple[np.ndarray, ...]]) -> None:
    """The arrays follow each other in the group ``tables``, and the attribute of that name counts those of each."""
    file.attrs["tables"] = json.dumps({name: len(arrays) for name, arrays in tables.items()})
    group = file.create_group("tables")
    for k, array in enumerate(array for arrays in tables.values() for array in arrays):
        axes = {f"array{k}_axis{axis}": size for axis, size in enumerate(array.shape)}
        group.dimensions.update(axes)
        group.create_variable(f"array{k}", tuple(axes), data=array)


def _tables(counts: dict[str, int], group: dict[str, Any]) -> dict[str, tuple[np.ndarray, ...]]:
    arrays = (group[f"array{k}"] for k in range(len(group)))
    return {name: tuple(islice(arrays, count)) for name, count in counts.items()}


def _write_checks(file: h5netcdf.File, checks: Checks) -> None:
    numbers = asdict(checks)
    _write_group(file, "residuals", numbers.pop("picture"))
    file.attrs["checks"] = json.dumps(numbers)


def _checks(numbers: dict[str, Any], picture: dict[str, Any]) -> Checks:
    kinds = {"scales": Scale, "null_channels": NullChannel, "detections": Detection}
    tables = {key: {name: kind(**own) for name, own in numbers[key].items()} for key, kind in kinds.items()}
    peaks = [Glitch(**peak) for peak in numbers["peaks"]]
    return Checks(peaks=peaks, picture=Picture(**picture), shares=Shares(**numbers["shares"]), **tables)


def write_result(path: Path, result: Result) -> None:
    """Write a NetCDF-4 file, which is HDF5, with the samples where ArviZ looks for them."""
    posterior = result.posterior
    versions = {"bayesmap": __version__} | {
        name: version(name) for name in ("blackjax", "dynesty", "jax", "numpy", "scipy")
    }
    records: dict[str, Any] = {"names": posterior.names, "truth": vars(result.truth), "versions": versions}
    records |= {"settings": result.settings, "snr": result.snr, "seconds": result.seconds}
    records |= {"stretches": result.stretches} if result.stretches else {}
    records |= {"fingerprint": vars(result.fingerprint)} if result.fingerprint else {}
    sampler = {f.name: getattr(posterior, f.name) for f in fields(posterior) if f.name != "compression_seconds"}
    with buffered(path) as buffer, h5netcdf.File(buffer, "w") as file:
        file.attrs.update({key: json.dumps(value) for key, value in records.items()})
        file.attrs.update(format=FORMAT if posterior.chains else 1, seed=result.settings["run_params"]["seed"])
        names, samples, log_likelihood, chains = map(sampler.pop, ("names", "samples", "log_likelihood", "chains"))
        order = chains.order if chains else np.arange(len(samples))[None]
        _write_group(file, "posterior", dict(zip(names, samples.T[:, order], strict=True)), ("chain", "draw"))
        _write_group(file, "sample_stats", {"ln_likelihood": log_likelihood[order]}, ("chain", "draw"))
        _write_group(file, "sampler", sampler)
        if chains:
            _write_group(file, "chains", vars(chains))
        _write_group(file, "spectra", vars(result.spectra))
        _write_tables(file, result.tables)
        if result.checks:
            _write_checks(file, result.checks)


def read_result(path: str | Path) -> Result:
    """The contents of a ``result.h5``."""
    try:
        with h5netcdf.File(path, "r") as file:
            if file.attrs["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer version of bayesmap. Upgrade to read it")
            names, truth, settings, snr, seconds = (
                json.loads(file.attrs[key]) for key in ("names", "truth", "settings", "snr", "seconds")
            )
            stretches, counts, marks, checked = (
                json.loads(file.attrs.get(key, "null")) for key in ("stretches", "tables", "fingerprint", "checks")
            )
            groups = {name: _read_group(group) for name, group in file.groups.items()}
        chains = Chains(**groups["chains"]) if "chains" in groups else None
        back = np.argsort(chains.order, axis=None) if chains else slice(None)
        samples = np.column_stack([groups["posterior"][name].ravel()[back] for name in names])
        log_likelihood = groups["sample_stats"]["ln_likelihood"].ravel()[back]
        posterior = Posterior(tuple(names), samples, log_likelihood, **groups["sampler"], chains=chains)
        spectra, tables = SpectralFit(**groups["spectra"]), _tables(counts or {}, groups.get("tables", {}))
        fingerprint, checks = marks and Fingerprint(**marks), checked and _checks(checked, groups["residuals"])
        return Result(
            settings, posterior, spectra, Truth(**truth), snr, seconds, stretches, tables, fingerprint, checks
        )
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged, or is not a result of bayesmap ({error})") from None
