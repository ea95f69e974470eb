"""What the pages share: numbers, places, figures and settings."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from bayesmap.config.ini import Settings
from bayesmap.io.report import Picture, Table
from bayesmap.pipeline.sky_summary import Summary

NO_FIGURES = "None were drawn, since figures = 0. To add them, run bayesmap post on this folder."


def shown(value: Any, style: str = ".4g") -> str:
    """The cell of a value, which may be missing."""
    return "" if value is None else format(value, style) if isinstance(value, float) else str(value)


def setting(value: Any) -> str:
    """A setting, as it could be typed."""
    return shown(int(value) if isinstance(value, bool) else value, ".12g")


def to_error(error: float) -> str:
    """The format that keeps two digits of an `error`."""
    return f".{int(np.clip(1 - np.floor(np.log10(error)), 0, 10))}f" if error > 0 else ".4g"


def interval(statistics: Summary) -> str:
    """The median and the 95% interval."""
    style = to_error(statistics["std"])
    return f"{statistics['median']:{style}} ({statistics['q025']:{style}} to {statistics['q975']:{style}})"


def place(position: Summary) -> str:
    """A `position` in degrees."""
    longitude, latitude = np.degrees([position["phi"], np.pi / 2 - position["theta"]])
    return f"ecliptic longitude {longitude:.1f}°, latitude {latitude:z.1f}°"


def sentence(words: str) -> str:
    """With a capital and a full stop."""
    return words[:1].upper() + words[1:].removesuffix(".") + "."


def pictures(folder: Path, captions: Mapping[str, str]) -> list[Picture]:
    """Those of the figures that the `folder` holds, from their `captions` by file name."""
    found = {name: caption for name, caption in captions.items() if (folder / name).is_file()}
    return [Picture((folder / name).read_bytes(), f"{caption} ({name})") for name, caption in found.items()]


def picture_of(figure: Any, caption: str) -> Picture:
    """From a Matplotlib `figure`, which needs no file."""
    figure.savefig(buffer := BytesIO(), format="png", dpi=130)
    return Picture(buffer.getvalue(), caption)


def settings_tables(settings: Settings) -> list[Table]:
    """One table for each section of the ini."""
    return [
        Table(f"[{section}]", [], [(key, setting(value)) for key, value in values.items()], prose=[1])
        for section, values in settings.items()
    ]
