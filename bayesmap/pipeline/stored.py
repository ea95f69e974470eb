"""Reading a finished run back."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesmap.config.components import build_model
from bayesmap.config.ini import RunConfig, config_from
from bayesmap.errors import InputError
from bayesmap.inference import SkyPosterior
from bayesmap.io.folder import MANIFEST, RESULT
from bayesmap.io.maps import MAP_RESULT
from bayesmap.io.result import Result, read_result
from bayesmap.models import Model


def open_run(folder: str | Path) -> tuple[Result, RunConfig]:
    """The result in a run's `folder`, and the settings that made it."""
    path = Path(folder) / RESULT
    if not path.is_file():
        if path.with_name(MAP_RESULT).exists():
            raise InputError(f"{folder} holds a maximum-likelihood map, which has no samples. Give its map.fits")
        unfinished = path.with_name(MANIFEST).exists()
        advice = (
            "Finish its fit with `bayesmap run FILE.ini --resume`"
            if unfinished
            else "Give the out_dir of a run or a map"
        )
        raise InputError(f"{folder} holds no {RESULT}. {advice}")
    result = read_result(path)
    return result, replace(config_from(result.settings, path), tables=result.tables)


def skies_of(result: Result, config: RunConfig) -> tuple[Model, list[SkyPosterior]]:
    """The fitted model, and the posterior of each of its backgrounds."""
    model, sources = build_model(config), result.truth.sources
    return model, [
        SkyPosterior.of(model, result.posterior, background.name, np.reshape(sources.get(background.name, []), (-1, 3)))
        for background in model.backgrounds
    ]
