"""What the samples say about the sky of one background."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bayesmap.inference.posterior import Posterior
from bayesmap.models import Background, FittedPoint, Model
from bayesmap.parallel import slices
from bayesmap.sphere import healpix
from bayesmap.sphere.frames import angles, separation
from bayesmap.sphere.harmonics import real_harmonics
from bayesmap.sphere.metrics import METRIC_NSIDE, Resolution, resolution

MAP_FREQUENCY = 1e-3
"""Maps show Ω at this frequency [Hz]."""

ANTIPODE_RADIUS = np.radians(30)
"""A peak this close to the antipode of the mean map's peak counts as being there."""

_VALUES_AT_ONCE = 4_000_000
_VALUES_FOR_MAPS = 200_000_000  # finer maps use fewer of the draws, but at least 1,000


class Maps(NamedTuple):
    """Posterior statistics of Ω(1 mHz) per steradian: HEALPix maps (pixel,) in the ecliptic frame."""

    mean: np.ndarray
    median: np.ndarray
    std: np.ndarray


def _statistics(draws: np.ndarray) -> Maps:
    """Of `draws` (draw, pixel). NumPy sorts several times faster than it takes a median."""
    ordered, count = draws.T.copy(), len(draws)
    ordered.sort()
    return Maps(ordered.mean(axis=1), (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2, ordered.std(axis=1))


def _densest(points: np.ndarray) -> np.ndarray:
    """The middle (xyz,) of the tightest cluster that holds a quarter of the unit vectors `points` (draw, xyz)."""
    points = points[:2000]
    cosines, count = points @ points.T, 1 + len(points) // 4
    centre = np.partition(cosines, -count)[:, -count].argmax()
    middle = points[np.argsort(cosines[centre])[-count:]].sum(axis=0)
    return middle / np.linalg.norm(middle)


@dataclass(frozen=True, eq=False)
class SkyPosterior:
    """Draws `values` (draw, parameter) of a `background`, whose true point `sources` (source, xyz) may be known."""

    background: Background
    values: np.ndarray
    sources: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    _maps: dict[int, Maps] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, model: Model, posterior: Posterior, name: str, sources: np.ndarray | None = None) -> Self:
        """The sky of the background `name` in the `posterior` of `model`."""
        background = {background.name: background for background in model.backgrounds}[name]
        return cls(background, model.values(posterior.samples)[name], np.empty((0, 3)) if sources is None else sources)

    @property
    def is_free(self) -> bool:
        """Whether the sky's multipoles were fitted freely, as opposed to a template or its few parameters."""
        return self.background.sky.is_free

    @property
    def has_peak(self) -> bool:
        """Whether the fit says where the sky is brightest."""
        return self.is_free or self.positions is not None

    @cached_property
    def positions(self) -> np.ndarray | None:
        """Unit vectors (draw, xyz) to a point source whose position was fitted."""
        sky = self.background.sky
        return sky.directions(self._shapes) if isinstance(sky, FittedPoint) else None

    @property
    def nside(self) -> int:
        """A resolution that resolves this sky, at which the metrics are taken."""
        return max(METRIC_NSIDE, 1 << int(2 * self.background.sky.degree - 1).bit_length() if self.is_free else 0)

    def omega(self, freqs: np.ndarray) -> np.ndarray:
        """Ω summed over the sky, (draw, freq), at `freqs` [Hz]."""
        spectral, _ = self.background.split(self.values)
        return np.array([self.background.spectrum.omega(freqs, draw) for draw in spectral])

    @cached_property
    def _amplitudes(self) -> np.ndarray:
        return self.omega(np.array([MAP_FREQUENCY]))

    @cached_property
    def _shapes(self) -> np.ndarray:
        return self.background.split(self.values)[1]

    def maps(self, nside: int) -> Maps:
        """The statistics of each pixel. One that is too coarse to resolve the sky holds the mean over its area."""
        if nside not in self._maps:
            self._maps[nside] = (self._fitted_maps if self._shapes.size else self._template_maps)(nside)
        return self._maps[nside]

    def _template_maps(self, nside: int) -> Maps:
        power = self.background.sky.maps(self._shapes[:1], nside)[0]
        return Maps(*(statistic(self._amplitudes) * power for statistic in (np.mean, np.median, np.std)))

    def _fitted_maps(self, nside: int) -> Maps:
        sky, fine = self.background.sky, max(nside, self.nside) if self.is_free else nside
        size = healpix.n_pixels(fine)
        draws = slice(max(1000, _VALUES_FOR_MAPS // size // (1 if self.is_free else 8)))
        shapes, amplitudes = self._shapes[draws], self._amplitudes[draws]
        step = max(1, _VALUES_AT_ONCE // len(shapes))
        chunks = slices(size, step)
        blocks: Iterable[np.ndarray] = (amplitudes * sky.maps(shapes, fine, chunk) for chunk in chunks)
        if nside < fine:
            owners = healpix.pixel_of(nside, healpix.pixel_directions(fine))
            shares, coarse = 1 / np.bincount(owners)[owners], np.zeros((healpix.n_pixels(nside), len(shapes)))
            for chunk, block in zip(chunks, blocks, strict=True):
                touched, owner = np.unique(owners[chunk], return_inverse=True)
                coarse[touched] += sparse.csr_array((shares[chunk], (owner, np.arange(owner.size)))) @ block.T
            blocks = (coarse[at : at + step].T for at in range(0, len(coarse), step))
        return Maps(*map(np.concatenate, zip(*map(_statistics, blocks), strict=True)))

    @cached_property
    def multipoles(self) -> np.ndarray:
        """Real a_lm of a fitted sky's power, with ∫P = 1, (draw, mode)."""
        sky, batches = self.background.sky, np.array_split(self._shapes, 1 + len(self._shapes) // 256)
        return np.concatenate([sky.multipoles(batch, int(sky.degree)) for batch in batches])

    @cached_property
    def resolution(self) -> Resolution:
        """SP and TP of every draw of a fitted sky."""
        count = 1 + len(self._shapes) * healpix.n_pixels(self.nside) // _VALUES_AT_ONCE
        batches = np.array_split(self._shapes, min(count, len(self._shapes)))
        return resolution((self.background.sky.maps(batch, self.nside) for batch in batches), self.sources)

    @cached_property
    def peak(self) -> np.ndarray:
        """The unit vector (xyz,) to the maximum of a fitted sky's mean map, or to where a point most likely is."""
        return self.peak_of(slice(None))

    def peak_of(self, draws: np.ndarray | slice) -> np.ndarray:
        """The `peak` of some of the draws."""
        if self.positions is not None:
            return _densest(self.positions[draws])
        mean = np.mean(self._amplitudes[draws] * self.multipoles[draws], axis=0)
        around = healpix.around(self.nside, int(healpix.synthesise(mean[None], self.nside).argmax()), 21)
        return around[(real_harmonics(int(self.background.sky.degree), *angles(around)) @ mean).argmax()]

    @property
    def antipode_probability(self) -> float:
        """The share of draws whose highest peak lies opposite that of the mean map."""
        peaks = self.resolution.peak if self.positions is None else self.positions
        return float(np.mean(separation(peaks, -self.peak) < ANTIPODE_RADIUS))
