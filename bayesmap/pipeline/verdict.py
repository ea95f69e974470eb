"""From the checks of a fit to its verdict: whether it is good, why not, and which backgrounds are detected."""

from collections.abc import Iterator
from dataclasses import asdict

from bayesmap.inference.checks import Checks
from bayesmap.inference.detection import Detection
from bayesmap.inference.goodness import POOR_FIT
from bayesmap.io.result import Result
from bayesmap.models import Model
from bayesmap.pipeline.sky_summary import Summary

DETECTED, NOT_DETECTED, NOT_TRUSTWORTHY, NOT_CHECKED = "detected", "not detected", "not trustworthy", "not checked"

THRESHOLD = 5.0
"""The standard deviations that a detection needs."""

_EXPLAINED = 0.8  # a cause is named if it would remove this share of the misfit
_ORBIT = "lisa_config, orbits and that the data's times (tstart) count from the orbit's epoch"

Cause = tuple[str, str]
"""A short name, and the advice."""


def p_value(result: Result) -> float:
    """Of the fit. Results of version 0.1 hold only one of the tests."""
    return result.checks.p_value if result.checks else result.spectra.p_value


def fits_poorly(result: Result) -> bool:
    """Whether the residuals rule the model out."""
    return p_value(result) < POOR_FIT


def _glitch_cause(checks: Checks, several: bool) -> Iterator[Cause]:
    if found := checks.glitches:
        places = ", ".join(
            f"t = {glitch.time:.10g} s ({f'{glitch.detector}, ' * several}{glitch.height:.0f} sigma)"
            for glitch in found[:5]
        )
        count = "There is a glitch" if len(found) == 1 else f"There are {len(found)} glitches, the loudest"
        advice = f"Set all three channels to NaN from {found[0].start:.10g} to {found[0].end:.10g} s"
        others = ", likewise for the others in summary.json" * (len(found) > 1)
        yield "glitch", f"{count} at {places}. {advice}{others}, which makes a gap, and run again."


def _kind_causes(checks: Checks, settings: Summary) -> Iterator[Cause]:
    for detector, null in checks.null_channels.items():
        whose = f"The noise in {detector}'s T" if len(checks.null_channels) > 1 else "The noise in T"
        if null.kinds:
            keys = [f"datatype = {u} with " + (f"tdi_gen = {n}" if n else "tdi_lev = michelson") for u, n in null.kinds]
            name = "generation" if null.kinds[0][0] == settings.get("datatype") else "units"
            yield name, f"{whose} is that of other units or another TDI generation. Set {', or else '.join(keys)}."
        elif null.level != 1 and not checks.glitches:
            advice = "The data must be strain or fractional frequency, not Hz, phase or metres: check their units."
            yield "units", f"{whose} has {null.level:.2g} times the nominal power. {advice}"
        elif null.leaks and not checks.glitches:
            advice = f"Flexing arms need lisa_config = keplerian or an orbit file. Check {_ORBIT}."
            yield "orbit", f"{whose} holds a share of A and E, so the arms are not the assumed ones. {advice}"


def _sky_cause(checks: Checks, model: Model) -> Iterator[Cause]:
    failed = [test for test, chance in checks.p_values.items() if chance < POOR_FIT]
    # A free sky's prior fills its empty parts a little, which only the test of that sky sees.
    alone = {b.name: 1.0 for b in model.backgrounds if b.sky.is_free and failed == [f"sky of {b.name}"]}
    shares = checks.shares.skies | alone
    for background in sorted(model.backgrounds, key=lambda each: -shares[each.name])[:1]:
        name, sky = background.name, background.sky
        if shares[name] < _EXPLAINED:
            return
        if sky.is_free:
            yield (
                "lmax",
                (
                    f"The sky of {name} is sharper than lmax = {sky.degree / 2:g} and its prior allow. Raise lmax, or "
                    f"fit a sky with a shape, such as pointsource or 2parametermw. Else check {_ORBIT}."
                ),
            )
        elif background.is_steady:
            advice = "Add a background with a sky, such as sph or galaxy. Else the noise drifts"
            yield "sky", f"The power seems to depend on the direction, but {name} is isotropic. {advice}."
        else:
            yield "orbit", f"The yearly modulation is not that of {name}. Check {_ORBIT}. Else fit its sky, with sph."


def _other_cause(checks: Checks) -> Cause:
    shares, lines = checks.shares, checks.scales["lines"]
    narrow = len(checks.p_values) * lines.p_value < POOR_FIT and lines.worst > abs(checks.scales["bands"].worst)
    if narrow and lines.worst >= max(abs(scale.worst) for scale in checks.scales.values()):
        return "lines", f"There is a narrow line, in {lines.where}. Subtract it, or move fmin or fmax past it."
    if shares.noise_shape >= _EXPLAINED:
        return "noise", (
            "The misfit is steady and smooth: the noise has another shape than its model, or a background is missing "
            "or has another spectrum. See spectra.png, check fixedvals and [priors], or narrow the band."
        )
    if shares.steady >= 0.5:
        return "noise", (
            "The misfit is steady: a background is missing or has another spectrum, or the noise differs between the "
            "links (fit linknoise). See spectra.png, and check model, lisa_config and which channels the data hold."
        )
    return "orbit", (
        f"The misfit changes with time. Check {_ORBIT}. Else the noise drifts, or an anisotropic background is "
        "missing or sharper than lmax allows. A very loud source may need a longer seglen, above all in a network."
    )


def causes(checks: Checks, model: Model, settings: Summary) -> list[Cause]:
    """The likely causes of a poor fit of `model`, whose ``[params]`` are the `settings`."""
    found = [*_glitch_cause(checks, len(model.detectors) > 1), *_kind_causes(checks, settings)]
    if found:
        return found
    found, shares = [*_sky_cause(checks, model)], checks.shares
    # Over a few weeks the detector hardly turns, and a sky looks like a steady error of the noise.
    return found + [_other_cause(checks)] * (not found or shares.steady >= max(shares.skies.values()))


def fit_summary(result: Result, model: Model) -> Summary:
    """The entry ``fit`` of ``summary.json``."""
    checks, poor = result.checks, fits_poorly(result)
    summary: Summary = {"verdict": "poor" if poor else "good", "p_value": p_value(result)}
    if not checks:
        return summary | {"cause": None, "advice": ["See spectra.png, and check model, lmax and datatype."] * poor}
    found = causes(checks, model, result.settings["params"]) if poor else []
    tests = [{"name": name, "p_value": scale.p_value, **asdict(scale)} for name, scale in checks.scales.items()]
    return summary | {
        "cause": found[0][0] if found else None,
        "advice": [advice for _, advice in found],
        "tests": [*tests, {"name": "glitches", "p_value": checks.peaks[0].p_value, "worst": checks.peaks[0].height}],
        "glitches": [asdict(glitch) for glitch in checks.glitches],
    }


def judged(detection: Detection, trust_noise: bool) -> tuple[str, str]:
    """The verdict on a background in a good and converged fit, and its reason."""
    ratio, loose = detection.likelihood_ratio, detection.with_loose_noise
    sure = detection.significance(trust_noise=True)
    if detection.significance(trust_noise) >= THRESHOLD:
        return DETECTED, f"{sure:.1f} sigma, or {min(sure, loose):.1f} if the shape of the noise were uncertain"
    if sure >= THRESHOLD:
        return NOT_TRUSTWORTHY, (
            f"{sure:.1f} sigma if the noise has exactly the modelled shape, but {loose:.1f} with a plausible error in "
            "that. If the shape is known, set trust_noise = 1 in [run_params] and run with --resume"
        )
    if detection.posterior >= max(THRESHOLD, 2 * ratio):
        return NOT_TRUSTWORTHY, f"only {ratio:.1f} sigma once the noise levels are free. Check fixedvals and [priors]"
    swapped = ", since other components can take its place" * (ratio >= 2 * THRESHOLD)
    return NOT_DETECTED, f"{sure:.1f} sigma{swapped}, and a detection needs {THRESHOLD:g}"


def background_verdicts(result: Result, model: Model) -> Summary:
    """The entry ``backgrounds`` of ``summary.json``."""
    params, verdicts = result.settings["params"], {}
    from_file = params["load_data"] or (result.settings["inj"].get("loadInj") and "datafile" in params)
    trust_noise = result.settings["run_params"].get("trust_noise", not from_file)
    for name in (background.name for background in model.backgrounds):
        detection = result.checks.detections.get(name) if result.checks else None
        if fits_poorly(result):
            verdict, reason = NOT_TRUSTWORTHY, "the model fits poorly, and a background absorbs what it lacks"
        elif not result.posterior.converged:
            verdict, reason = NOT_TRUSTWORTHY, "the run has not converged"
        elif not detection:
            verdict, reason = NOT_CHECKED, "this result is older than the checks. Run it again for a verdict"
        else:
            verdict, reason = judged(detection, trust_noise)
        evidence = {"significance": detection.significance(trust_noise), **asdict(detection)} if detection else {}
        verdicts[name] = {"verdict": verdict, **evidence, "reason": reason}
    return verdicts
