"""What ``summary.json`` says of one sky, and the same in words."""

from typing import Any

import numpy as np

from bayesmap.inference import SkyPosterior
from bayesmap.sphere.frames import angles, separation
from bayesmap.sphere.harmonics import angular_power
from bayesmap.sphere.metrics import Resolution, sp_heuristic, tp_heuristic

Summary = dict[str, Any]

METRICS = {"sp": "SP", "tp": "TP", "second_peak": "second peak over first"}


def statistics(draws: np.ndarray) -> Summary:
    """The mean, the median, the standard deviation and the 95% interval of `draws` along their first axis."""
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    values = {"mean": draws.mean(axis=0), "median": median, "std": draws.std(axis=0), "q025": low, "q975": high}
    return {name: value.tolist() for name, value in values.items()}


def position(direction: np.ndarray) -> Summary:
    """The ecliptic colatitude and longitude [rad] of a unit vector."""
    return dict(zip(("theta", "phi"), map(float, angles(direction)), strict=True))


def metrics_summary(resolution: Resolution) -> Summary:
    """The statistics of SP, TP and the height of the second peak."""
    return {name: statistics(getattr(resolution, name)) for name in METRICS}


def sky_summary(sky: SkyPosterior) -> Summary:
    """The peak and the metrics of a free sky, or the place of a point."""
    if not sky.has_peak:
        return {"peak": position(points[0])} if len(points := sky.background.sky.sources) == 1 else {}
    summary: Summary = {"peak": position(sky.peak), "antipode_probability": sky.antipode_probability}
    if len(sky.sources):
        summary["sources"] = [position(source) for source in sky.sources]
        summary["peak_offset"] = float(separation(sky.sources, sky.peak).min())
    if sky.positions is not None:
        offsets = separation(sky.positions, sky.peak)
        return summary | {"radius_95": float(np.quantile(np.minimum(offsets, np.pi - offsets), 0.95))}
    degree = int(sky.background.sky.degree)
    summary |= metrics_summary(sky.resolution) | {"c_l": statistics(angular_power(sky.multipoles))}
    summary["sp"]["heuristic"] = sp_heuristic(degree)
    if len(sky.sources):
        summary["separated"] = float(sky.resolution.separated.mean())
    if len(sky.sources) == 2:
        summary["tp"]["heuristic"] = tp_heuristic(degree, float(separation(*sky.sources)))
    return summary


def describe_peak(sky: Summary) -> list[str]:
    """Lines of text on where an entry of ``skies`` is brightest."""
    lines = [f"peak at theta = {sky['peak']['theta']:.3f}, phi = {sky['peak']['phi']:.3f} rad"]
    if "peak_offset" in sky:
        lines[0] += f", {np.degrees(sky['peak_offset']):.1f} degrees from the true source"
    if "radius_95" in sky:
        lines.append(f"95% lies within {np.degrees(sky['radius_95']):.2g} degrees of the peak or its antipode")
    if "antipode_probability" in sky:
        lines.append(f"probability that the peak is at the antipode: {sky['antipode_probability']:.3f}")
    return lines


def describe_narrowing(sky: Summary) -> list[str]:
    """A line on the multipoles that the data measure, if the sky is free."""
    if not (narrowing := sky.get("narrowing")):
        return []
    measured, total = narrowing["measured"], sum(2 * l + 1 for l in narrowing["l"])
    reach = f"up to l = {measured[-1]} (l = {', '.join(map(str, measured))})" if measured else "no multipole"
    return [
        f"the data measure {reach} directly, {sum(narrowing['modes']):.1f} of the {total} a_lm in all; "
        "the rest is positivity and the prior"
    ]


def describe_metrics(sky: Summary) -> list[str]:
    """Lines of text for an entry of ``skies``."""
    lines = describe_peak(sky)
    for key, title in METRICS.items():
        if key in sky:
            line = f"{title} = {sky[key]['mean']:.4g}"
            line += f"  [{sky[key]['q025']:.4g}, {sky[key]['q975']:.4g}]" if sky[key]["std"] else ""
            lines.append(line + (f"  (heuristic {sky[key]['heuristic']:.3g})" if "heuristic" in sky[key] else ""))
    return lines + describe_narrowing(sky)
