"""All checks of a fit: whether the model describes the data, why not, and whether its backgrounds are there."""

from dataclasses import dataclass

import numpy as np

from bayesmap.inference.causes import NullChannel, Shares, null_channel, smooth_residuals
from bayesmap.inference.detection import Detection, detections
from bayesmap.inference.glitches import Glitch
from bayesmap.inference.goodness import POOR_FIT, Picture, Residuals, Scale, any_of
from bayesmap.inference.likelihood import Likelihood
from bayesmap.inference.refit import Variants


@dataclass(frozen=True, eq=False)
class Checks:
    """What the residuals of a fit show."""

    scales: dict[str, Scale]  # the tests of the boxes, and as ``sky of NAME`` that of each background's sky
    peaks: list[Glitch]  # the highest, and any others that chance does not explain
    picture: Picture
    shares: Shares
    null_channels: dict[str, NullChannel]  # by detector, if the fit is poor
    detections: dict[str, Detection]  # by background, if it is not

    @property
    def p_values(self) -> dict[str, float]:
        """That of each test on its own."""
        return {name: scale.p_value for name, scale in self.scales.items()} | {"glitches": self.peaks[0].p_value}

    @property
    def p_value(self) -> float:
        """The chance that a right model does as badly in any one of the tests."""
        return any_of(min(self.p_values.values()), len(self.p_values))

    @property
    def glitches(self) -> list[Glitch]:
        """The peaks that make the fit poor on their own."""
        return [peak for peak in self.peaks if len(self.p_values) * peak.p_value < POOR_FIT]


def check_fit(exact: Likelihood, best: np.ndarray, samples: np.ndarray, peaks: list[Glitch]) -> Checks:
    """Check the fit `best` (parameter,) with its `samples` (draw, parameter), given the data's `glitches`."""
    residuals = Residuals(exact, best)
    scales, picture = residuals.scales(), residuals.picture()
    del residuals  # as large as the data
    variants = Variants.of(exact, best)
    skies, shares = smooth_residuals(variants)
    scales |= {f"sky of {name}": scale for name, scale in skies.items()}
    checks = Checks(scales, peaks, picture, shares, {}, {})
    if checks.p_value < POOR_FIT:
        checks.null_channels.update({d.name: null_channel(exact, k) for k, d in enumerate(exact.model.detectors)})
    else:
        checks.detections.update(detections(variants, samples))
    return checks
