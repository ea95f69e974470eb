"""Where the data of a run come from, and how they are cut up."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmap.config.detectors import build_detectors
from bayesmap.config.ini import RunConfig, Settings
from bayesmap.config.observing import orbit_table, simulated_gaps
from bayesmap.config.options import MOST_BINS, MOST_SEGMENTS
from bayesmap.data import Tiling, TimeSeries, ideal_tiling, plan_tiling
from bayesmap.data.segments import tiling_of
from bayesmap.data.series import runs_between
from bayesmap.errors import InputError
from bayesmap.instrument import TDI, Network
from bayesmap.models import Model, PixelSky
from bayesmap.models.tabulated import Tabulated
from bayesmap.simulation import simulate
from bayesmap.simulation.gaps import observing

_PERIOD, _BAND = ("tstart", "duration"), ("seglen", "fmin", "fmax")


def _digest(arrays: Sequence[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Data:
    """Where the data come from: a series of each detector that was `loaded`, or else the `injection`."""

    config: RunConfig  # with the seed, the rate, the start, the duration and the units filled in
    tdi: TDI
    loaded: list[TimeSeries] | None
    injection: Model | None  # beside loaded data, it only supplies true values
    notes: list[str]  # for the log
    direct: bool = False  # whether segment spectra are drawn, with no time series

    @property
    def nside(self) -> int | None:
        """That of the pixel operator, if it makes the data."""
        return self.config.params.nside if self.direct and self.config.map.basis == "pixel" else None

    def series(self) -> list[TimeSeries]:
        """One series for each detector."""
        if self.loaded is not None:
            return self.loaded
        params, seed = self.config.params, self.config.require("run_params", "seed")
        assert self.injection and params.duration and params.fs and params.tstart is not None
        gaps = simulated_gaps(self.config)
        with self.config.blame("inj"):
            return simulate(self.injection, params.duration, params.fs, seed, params.tstart, self.tdi, gaps)

    def _required(self, *keys: str) -> list[Any]:
        return [self.config.require("params", key) for key in keys]

    def _refuse_many_segments(self) -> None:
        duration, seglen = self._required("duration", "seglen")
        with self.config.blame("params", "seglen"):
            if (count := duration / seglen) > MOST_SEGMENTS:
                raise InputError(f"there would be {count:.2g} segments, and the limit is {MOST_SEGMENTS}. Raise seglen")

    def refuse_if_long(self, tiling: Tiling, power: int = 1) -> Tiling:
        """The `tiling`, unless its bins times that `power` of the number of detectors are too many."""
        bins, most = len(tiling.times) * len(tiling.freqs), MOST_BINS // len(tiling.network.detectors) ** power
        with self.config.blame("params"):
            if bins > most:
                raise InputError(f"there would be {bins} bins, and the limit is {most}. Lower fmax or duration")
        return tiling

    def ideal_tiling(self) -> Tiling:
        """The segments of a direct simulation."""
        network = Network.of(build_detectors(self.config), self.tdi)
        start, duration, seglen, fmin, fmax = self._required(*_PERIOD, *_BAND)
        self._refuse_many_segments()
        with self.config.blame("params"):
            if (bins := duration * (fmax - fmin)) > 2 * MOST_BINS:  # before they are laid out
                raise InputError(
                    f"there would be {bins:.2g} bins, and the limit is {MOST_BINS}. Lower fmax or duration"
                )
            return ideal_tiling(network, start, duration, seglen, fmin, fmax)

    def _between_gaps(self, network: Network) -> list[np.ndarray] | None:
        """The stretches of each detector, if gaps are simulated."""
        if not (gaps := simulated_gaps(self.config)):
            return None
        (start, duration, fs), seed = self._required(*_PERIOD, "fs"), self.config.require("run_params", "seed")
        with self.config.blame("inj", "gaps"):
            present = (observing(each, start, round(duration * fs), fs, seed, gaps) for each in network.detectors)
            return [start + (runs_between(~on) - [0, 1]) / fs for on in present]

    def planned_tiling(self, stretches: Sequence[np.ndarray] | None = None) -> Tiling:
        """How series of the configured length are cut up, if they have these `stretches`, or else a simulation's."""
        network, arguments = Network.of(build_detectors(self.config), self.tdi), self._required(*_PERIOD, "fs", *_BAND)
        self._refuse_many_segments()
        stretches = stretches or self._between_gaps(network)
        with self.config.blame("params"):
            return plan_tiling(network, *arguments, stretches=stretches)  # type: ignore[misc]

    def tiling(self) -> Tiling:
        """How the data will be cut up."""
        if self.loaded is None:
            return self.refuse_if_long(self.ideal_tiling() if self.direct else self.planned_tiling())
        band = self._required(*_BAND)
        self._refuse_many_segments()
        with self.config.blame("params"):
            tiling = tiling_of(self.loaded, *band)
        return self.refuse_if_long(tiling)

    def use_of(self, tiling: Tiling) -> list[str]:
        """A line on how much of the data the `tiling` holds, if they have gaps."""
        stretches = [each.stretches for each in self.loaded] if self.loaded else self._between_gaps(tiling.network)
        if not stretches or max(map(len, stretches)) == 1:
            return []
        share = (tiling.spans @ tiling.on).sum() / np.diff(np.concatenate(stretches)).sum()
        return [f"the segments hold {100 * share:.3g}% of the data between the gaps, and more with a higher fmin"]

    def refuse_without_noise(self) -> None:
        """Raise an error if only backgrounds are simulated."""
        with self.config.blame("inj", "injection"):
            if self.loaded is None and self.injection and not self.injection.has_noise:
                raise InputError("data without instrument noise cannot be analysed. Add noise+")

    def _maps(self) -> list[np.ndarray]:
        parts = [part for each in self.injection.backgrounds for part in each.parts] if self.injection else []
        return [array for part in parts if isinstance(part, PixelSky | Tabulated) for array in vars(part).values()]

    def fingerprint(self) -> str:
        """A digest of all that was read from files other than the ini: a word for the data, and one for each table."""
        read = self._maps() if self.loaded is None else [series.values for series in self.loaded]
        return " ".join(
            [_digest([*read, *orbit_table(self.config)]), *sorted(map(_digest, self.config.tables.values()))]
        )

    def recipe(self) -> Settings:
        """All that determines a simulation. Its section ``inj`` determines the true values."""
        settings, injection = self.config.settings(), self.injection
        assert injection
        keys = ["duration", "fs", "tstart", "datatype", "tdi_lev", "tdi_gen", "detectors", "lisa_config"]
        keys += [key for key in ("triangles", "orbits") if key in settings["params"]]
        truth = {key: settings["inj"][key] for key in ("injection", "truevals")}
        truth |= {name: round(value, 9) for name, value in injection.fixed.items()}
        truth |= {f"the degree of {b.name}": str(b.sky.degree) for b in injection.backgrounds}
        scaled = len(injection.detectors) > 1 or self.config.inj.gaps  # then the file's amplitudes depend on more
        more = {key: settings["inj"][key] for key in ("snr", "gaps") if key in settings["inj"] and scaled}
        return {
            "params": {key: settings["params"].get(key) for key in keys} | more,
            "inj": truth | {"fref": self.config.params.fref, "the digest of its maps": _digest(self._maps())},
            "run_params": {"seed": self.config.run_params.seed},
        }
