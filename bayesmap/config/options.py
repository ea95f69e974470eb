"""Every key of the ini file. These definitions drive both the validation and ``docs/ini.md``."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from bayesmap.config.kinds import Count, File, Files, Names, Number, Switch, Table, Text, one_of
from bayesmap.errors import unknown

MOST_SAMPLES = 100_000_000
"""In each channel of a series: twelve years at 0.25 Hz."""

MOST_BINS = 40_000_000
"""Segments times frequencies, over the number of detectors or, in a fit, over its square: twelve years to 0.1 Hz."""

MOST_SEGMENTS = 2_000_000
"""Twelve years in segments of 200 s."""

MOST_DRAWS = 1_000_000
"""Of each chain."""

MOST_VALUES = 100_000_000
"""Draws of all chains times parameters."""

SAMPLERS = {"dynesty": "dynesty", "nuts": "nuts", "numpyro": "nuts"}


def option(default: Any, meaning: str, **more: Any) -> Any:
    """A key with its `default` (None: not set) and `meaning`. `more` holds its limits, or its spelling as `alias`."""
    return Field(default, description=meaning, **more)


class Section(BaseModel):
    """The keys of one section."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    inert: ClassVar[tuple[str, ...]] = ()
    """BLIP's keys that change nothing here. They are accepted with any value."""

    cosmetic: ClassVar[tuple[str, ...]] = ()
    """Keys that do not change the samples, and so may change when a run is resumed."""

    @classmethod
    def without_effect(cls, typed: Mapping[str, Any]) -> tuple[str, ...]:
        """The keys that change nothing, given the `typed` values by their keys in lower case."""
        return cls.inert


_OFF = ("0", "false", "no", "off", "none", "")
_SAMPLER_KEYS = {
    "dynesty": ("nlive", "rounds"),
    "nuts": ("ess", "chains", "Nburn", "Nsamples", "max_samples", "additional_samples"),
}


def _plain(name: str) -> str:
    return name.lower().strip("'\"")


class Params(Section):
    """The data and the model that is fitted to them."""

    fmin: Number | None = option(None, "Lower end of the analysed band [Hz], inclusive. Required.", ge=1e-5)
    fmax: Number | None = option(None, "Upper end of the band [Hz], inclusive. Required.", gt=0, le=0.5)
    duration: Number | None = option(
        None, "Length of the data [s]. A simulation needs it; it may shorten a file.", gt=0, le=1e10
    )
    seglen: Number = option(1e5, "Length of a segment [s]. Frequencies are multiples of its inverse.", ge=1, le=1e7)
    fs: Number | None = option(None, "Sampling rate [Hz]: 0.25, or that of the file.", gt=0, le=100)
    tstart: Number | None = option(
        None, "Orbit time of the first sample [s]: 0. A file's own start replaces 0.", ge=-1e11, le=1e11
    )
    fref: Number = option(1e-3, "Frequency [Hz] at which `omega0` is defined.", ge=1e-20, le=1e6)
    model: Names | None = option(None, "The fitted components, joined by `+`. `run` needs it.")
    fixedvals: Table = option({}, "`{component: {parameter: value}}`: parameters held fixed, and a `hotpixel`'s place.")
    alias: Table = option({}, "`{model component: injected component}`, to say whose true values apply.")
    lmax: Count | None = option(None, "l_b of an `sph` sky, whose power reaches l_a = 2 l_b.", ge=1, le=32)
    sky_prior: Annotated[Literal["box", "isotropic"], one_of("box", "isotropic")] = option(
        "box", "`box`, the resolution paper's prior on b_lm, or `isotropic`, which favours no direction."
    )
    model_basis: Annotated[str, one_of("pixel", "sph")] = option(
        "pixel", "`pixel` fits a `hotpixel` as an exact point, and `sph` cuts it at `lmax`."
    )
    detectors: Names = option(
        "lisa", "`lisa`, `taiji`, `taiji-m`, `taiji-c`, `tianqin` or one of `triangles`, joined by `+`."
    )
    triangles: Table | None = option(
        None, "`{name: {property: value}}`: [detectors of your own](network.md#your-own-triangle)."
    )
    lisa_config: Annotated[str, one_of("orbiting", "keplerian", "stationary")] = option(
        "orbiting", "`orbiting`: equal arms. `keplerian`: arms that flex. `stationary`: frozen at `tstart`."
    )
    orbits: File | None = option(None, "An [orbit file](data.md#orbits). By default, any orbit in `datafile`.")
    tdi_lev: Annotated[str, one_of("michelson", "xyz", "aet")] = option(
        "xyz", "`michelson`, `xyz` or `aet`: the simulated channels. All give the same posterior."
    )
    tdi_gen: Count | None = option(None, "Generation of TDI: that of the file, or else 1.", ge=1, le=2)
    nside: Count = option(
        32, "HEALPix resolution of the maps that are written, and of `basis = pixel`. No fit uses it.", ge=1, le=1024
    )
    load_data: Switch = option(False, "Read `datafile`, and simulate nothing.")
    datafile: Files | None = option(
        None, "A [time series](data.md#time-series) for each detector, or Mojito files whose sum is one."
    )
    datatype: Annotated[Literal["strain", "doppler"] | None, one_of("strain", "doppler")] = option(
        None, "`strain` or `doppler` (fractional frequency). Text needs it. HDF5: `doppler`; a simulation: `strain`."
    )
    ldc_dataset: Text = option("obs/tdi", "The dataset or group in an HDF5 file. Radler's and Mojito's need no name.")
    datadomain: Annotated[str | None, one_of("time", "freq")] = option(
        None, "`time` or `freq`. The file tells, and must agree."
    )

    inert = ("tsplice", "faster_geometry", "datafileformat", "Shfile", "mldc", "hierarchy")
    cosmetic = ("nside", "datafile", "datadomain")


class Inj(Section):
    """The simulation."""

    do_inj: Switch | None = option(None, "Simulate the data. On by default if `injection` is given.", alias="doInj")
    injection: Names | None = option(None, "The simulated components, joined by `+`.")
    truevals: Table = option({}, "`{component: {parameter: value}}` for each of them.")
    inj_lmax: Count | None = option(None, "l_b at which the square root of each injected sky is cut.", ge=0, le=64)
    inj_basis: Annotated[str | None, one_of("pixel", "sph")] = option(
        None, "`pixel` injects skies exactly. `sph`, the default with `inj_lmax`, cuts them at that or at `lmax`."
    )
    snr: Number | None = option(
        None,
        "Scale all backgrounds to this [ratio](network.md#signal-to-noise-ratios). A lone one needs no `omega0`.",
        ge=1e-30,
        le=1e30,
    )
    inj_only: Switch = option(False, "Make `run` stop after the simulation, like `simulate`.")
    load_inj: Switch | None = option(
        None, "[Reuse](data.md#reusing-a-simulation) the data and the truth of `injdir`.", alias="loadInj"
    )
    injdir: File | None = option(None, "The `out_dir` of an earlier simulation or run, ours or BLIP's.")
    gaps: Table | None = option(None, "`{'length': s, 'every': s or (least, most)}`: simulated [gaps](data.md#gaps).")
    population_params: Table | None = option(None, "`{component: {key: value}}`: its [catalogue](populations.md).")
    popfile: File | None = option(None, "BLIP 2024's way to name one catalogue, with the next three keys.")
    columns: Text | None = option(None, "The names of its columns, separated by commas.")
    delimiter: Text | None = option(None, "Its separator. It is recognised without this.")
    snr_cut: Number | None = option(None, "Louder binaries count as resolved: 7.", gt=0, alias="SNRcut")

    @property
    def catalogues(self) -> dict[str, Any]:
        """The keys that name catalogues, on which a fitted model may draw too."""
        return {key: getattr(self, key) for key in ("population_params", "popfile", "columns", "delimiter", "snr_cut")}

    inert = ("parallel_inj", "inj_nthread", "response_nthread")
    cosmetic = ("injdir",)

    @classmethod
    def without_effect(cls, typed: Mapping[str, Any]) -> tuple[str, ...]:
        return cls.inert + ("loadInj", "injdir") * (_plain(str(typed.get("loadinj", 0))) in _OFF)


class RunParams(Section):
    """The sampler and the output."""

    out_dir: File | None = option(None, "The folder for the results, relative to the working directory. Required.")
    sampler: Text = option(
        "dynesty", "`dynesty`, nested sampling, or `nuts` (also `numpyro`), which follows gradients."
    )
    nlive: Count = option(800, "dynesty: live points, more than twice the number of parameters.", ge=20, le=20_000)
    rounds: Count | None = option(
        None, "dynesty: length of the walk to each new point, 5 + parameters / 10.", ge=1, le=1000
    )
    ess: Count | None = option(
        None, "nuts: the effective sample size to reach, 400. R-hat must fall below 1 + 4 / `ess`.", ge=100, le=100_000
    )
    chains: Count | None = option(None, "nuts: chains in each mode. One for each thread, from 4 to 16.", ge=2, le=256)
    warmup: Count | None = option(
        None,
        "nuts: the least warm-up draws of each chain, after the modes are found.",
        ge=0,
        le=MOST_DRAWS,
        alias="Nburn",
    )
    draws: Count | None = option(
        None,
        "nuts: the least draws of each chain. More follow until it converges.",
        ge=1,
        le=MOST_DRAWS,
        alias="Nsamples",
    )
    max_samples: Count | None = option(
        None, "nuts: give up after this many draws of each chain: 25 times `ess`, or `Nsamples`.", ge=8, le=MOST_DRAWS
    )
    additional_samples: Count | None = option(
        None, "nuts: with `--resume`, add this many draws to each chain of a finished run.", ge=0, le=MOST_DRAWS
    )
    seed: Count | None = option(None, "Seeds the data and the sampler. Without it, one is drawn.", ge=0, lt=2**63)
    fix_seed: Switch | None = option(None, "0 draws a new seed even if `seed` is given.", alias="FixSeed")
    threads: Count | None = option(None, "Threads for sampling: one for each core.", ge=1, le=1024, alias="Nthreads")
    gpus: Count | None = option(None, "0 keeps off a [GPU](performance.md#gpu) that JAX finds.", ge=0, alias="N_GPU")
    show_progress: Switch = option(True, "Show a progress bar on standard error.")
    checkpoint: Switch = option(True, "Save the sampler's progress, for `--resume`.")
    checkpoint_interval: Number = option(30, "Seconds between checkpoints.", ge=0)
    trust_noise: Switch | None = option(
        None, "The noise has exactly its model's shape, for the [verdict](checking.md). By default, unless `load_data`."
    )
    figures: Switch = option(True, "Draw the figures. Without them a run is quicker, and `bayesmap post` adds them.")
    projection: Annotated[str, one_of("E", "G", "C")] = option(
        "E", "Frame of the sky figures: `E` (ecliptic), `G` (galactic) or `C` (equatorial). FITS is always ecliptic."
    )
    colormap: Text = option("magma", "A Matplotlib colour map for the sky figures.")

    inert = (
        *("sample_method", "checkpoint_at", "input_spectrum"),
        *("doPreProc", "verbose", "nessai_neurons", "n_neurons", "reset_flow"),
    )
    cosmetic = (
        *("out_dir", "FixSeed", "Nthreads", "N_GPU", "show_progress", "checkpoint", "checkpoint_interval"),
        *("trust_noise", "figures", "projection", "colormap", "max_samples", "additional_samples"),
    )

    @classmethod
    def without_effect(cls, typed: Mapping[str, Any]) -> tuple[str, ...]:
        chosen = SAMPLERS.get(_plain(typed.get("sampler", "")), "dynesty")
        return cls.inert + tuple(key for sampler, keys in _SAMPLER_KEYS.items() if sampler != chosen for key in keys)

    @field_validator("sampler", mode="before")
    @classmethod
    def _known_sampler(cls, name: str) -> str:
        if _plain(name) not in SAMPLERS:
            raise ValueError("there is no such sampler. Set sampler = dynesty or sampler = nuts")
        return SAMPLERS[_plain(name)]

    @field_validator("colormap")
    @classmethod
    def _known_colormap(cls, name: str) -> str:
        if name == cls.model_fields["colormap"].default:
            return name
        from matplotlib import colormaps

        spelling = {known.lower(): known for known in colormaps}
        if name.lower() not in spelling:
            raise unknown("colour map", name, colormaps)
        return name if name in colormaps else spelling[name.lower()]


class Map(Section):
    """The maximum-likelihood map, and the forecast."""

    basis: Annotated[str | None, one_of("harmonic", "pixel")] = option(
        None, "`harmonic`, the default, is exact. `pixel` is the network paper's operator, at `nside`."
    )
    lmax: Count | None = option(
        None, "Highest multipole of the power: 8. With `basis = pixel` that of C_l only: twice `nside`, up to 16.", ge=0
    )
    alpha: Number | None = option(None, "The assumed slope of Ω: that of the injection, or else 2/3.", ge=-10, le=10)
    keep: Number | None = option(None, "The share of singular values kept. By default the data choose.", gt=0, le=1)
    regularisation: Annotated[str | None, one_of("truncate", "clamp")] = option(
        None, "`truncate`, the default, drops the other singular values. `clamp` raises them to the last one kept."
    )
    realisations: Count | None = option(None, "Independent simulations to map: 1.", ge=1, le=100_000)

    cosmetic = ("basis", "lmax", "alpha", "keep", "regularisation", "realisations")


FIT_SECTIONS: dict[str, type[Section]] = {"params": Params, "inj": Inj, "run_params": RunParams}
SECTIONS = FIT_SECTIONS | {"map": Map}
