"""HEALPix maps in FITS files."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from bayesmap.errors import InputError
from bayesmap.io.atomic import atomically
from bayesmap.io.reading import expanded
from bayesmap.models.skies import PixelSky
from bayesmap.sphere.frames import to_ecliptic

_FRAMES = {"E": "E", "ECLIPTIC": "E", "G": "G", "GALACTIC": "G"} | dict.fromkeys(
    ("C", "Q", "CELESTIAL", "EQUATORIAL", "ICRS"), "C"
)


def read_map(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """The first map in a file, (pixel,) in RING order, and the matrix (3, 3) from its frame to the ecliptic one.

    A map that names no frame is ecliptic, and unseen pixels are zero.
    """
    path = expanded(path)
    if not path.is_file():
        raise InputError(f"the file {path} does not exist")
    if path.suffix == ".h5":
        raise InputError(f"{path} is not a HEALPix map in FITS format. Give one of the .fits files beside it")
    import healpy
    from astropy.io import fits

    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as file:
            header = file[1].header
            if (ordering := str(header.get("ORDERING", "not given")).upper()) not in ("RING", "NESTED", "NEST"):
                raise ValueError(f"its ORDERING is {ordering}, not RING or NESTED")
            pixels = healpy.read_map(file, dtype=np.float64, nest=None)
    except (OSError, ValueError, IndexError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a whole HEALPix map in FITS format: {error}") from None
    if (frame := str(header.get("COORDSYS") or "E").upper()) not in _FRAMES:
        raise InputError(f"{path} has the unknown COORDSYS {frame}. Set it to E, G or C")
    pixels = np.where(healpy.mask_bad(pixels), 0, pixels)
    return pixels if ordering == "RING" else healpy.reorder(pixels, n2r=True), to_ecliptic(_FRAMES[frame])


def read_sky(path: str | Path) -> PixelSky:
    """The sky whose power is the first map in a file."""
    return PixelSky(*read_map(path))


def write_maps(path: Path, maps: Mapping[str, np.ndarray], freq: float, unitless: Collection[str] = ()) -> None:
    """Write ecliptic `maps` (pixel,) of Ω per steradian at `freq` [Hz], one column each. Some may be `unitless`."""
    import healpy

    with atomically(path) as temporary:
        healpy.write_map(
            temporary,
            list(maps.values()),
            coord="E",
            dtype=np.float64,
            column_names=[name.upper() for name in maps],
            column_units=["" if name in unitless else "sr-1" for name in maps],
            extra_header=[("FREQ", freq, "[Hz] at which Omega is given")],
        )
