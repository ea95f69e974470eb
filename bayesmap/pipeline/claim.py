"""Taking over `out_dir`, so that it never holds a mix of two runs and nothing is lost unasked."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bayesmap.config.detectors import data_files
from bayesmap.config.ini import RunConfig, differences
from bayesmap.errors import InputError
from bayesmap.io.atomic import write_text
from bayesmap.io.folder import DATA, LOG, MANIFEST, SUMMARY, Manifest, RunFolder
from bayesmap.io.log import LogFile
from bayesmap.io.maps import MAP_RESULT
from bayesmap.pipeline.source import Data

log = logging.getLogger(__name__)


def folder_of(config: RunConfig) -> RunFolder:
    """The folder that the ini names."""
    path = Path(config.require("run_params", "out_dir", "it is the folder for the results"))
    with config.blame("run_params", "out_dir"):
        if any(place.is_file() for place in (path, *path.parents)):
            raise InputError("this is a file, or lies within one. Choose a folder")
    return RunFolder(path)


def refuse_if_used(config: RunConfig, folder: RunFolder, more: Sequence[str] = ()) -> None:
    """Raise an error if the folder holds a run, of ours or of BLIP's, or any of the files `more`.

    A map that was stopped before its result has nothing to lose.
    """
    manifest = folder.manifest()
    is_map = manifest and manifest.map_files
    if is_map and {path.name for path in folder.outputs()} <= {MANIFEST, LOG, DATA, manifest and manifest.ini}:
        return
    with config.blame("run_params", "out_dir"):
        if any(path.name != DATA for path in folder.outputs()) or any((folder.path / name).exists() for name in more):
            resume = ", continue it with `run --resume`" if manifest and not (is_map or more) else ""
            if is_map and (folder.path / MAP_RESULT).exists() and not (folder.path / SUMMARY).exists():
                resume = f", finish it with `bayesmap post {folder.path}`"
            raise InputError(f"this folder already holds a run. Choose another{resume}, or replace it with --overwrite")


def _check_resumable(config: RunConfig, old: Manifest, new: Manifest) -> None:
    if old.map_files:
        raise InputError(f"{config.source}: {config.run_params.out_dir} holds a map, not a fit. Choose another out_dir")
    changes = differences(old.settings, new.settings)
    if old.version != new.version:
        changes.append(f"bayesmap was at version {old.version} and is now at {new.version}")
    if changes := changes or ["the contents of its input files"] * (old.fingerprint != new.fingerprint):
        raise InputError(
            f"{config.source}: the run in {config.run_params.out_dir} cannot be resumed, because it has changed: "
            f"{'; '.join(changes)}. Undo that, or start again with --overwrite"
        )


def _make_room(data: Data, folder: RunFolder, overwrite: bool) -> None:
    """Remove an earlier run. A simulation in the folder stays if it is this run's data."""
    config, simulation = data.config, folder.simulation()
    keep = [config.source, folder.path / MANIFEST]
    if data.loaded is not None:
        keep += data_files(config) if config.params.datafile else []
    elif simulation == data.recipe() and not data.direct:
        keep.append(folder.path / DATA)
    if not overwrite:
        refuse_if_used(config, folder)
        with config.blame("run_params", "out_dir"):
            if simulation and (folder.path / DATA).resolve() not in [path.resolve() for path in keep]:
                raise InputError(f"this folder holds other data, {DATA}. Choose another, or remove it with --overwrite")
    folder.clear(keep)


@contextmanager
def _locked(config: RunConfig, folder: RunFolder) -> Iterator[None]:
    with ExitStack() as stack:
        with config.blame("run_params", "out_dir"):
            stack.enter_context(folder.locked())
        yield


@contextmanager
def _logged(data: Data, handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("bayesmap")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        for note in (*data.notes, f"seed: {data.config.run_params.seed}"):
            log.info(note)
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        handler.close()


@contextmanager
def claimed_for_simulation(data: Data, overwrite: bool) -> Iterator[Path]:
    """The path for ``data.h5``, in a locked folder that holds nothing of another run."""
    config, folder = data.config, folder_of(data.config)
    with config.blame("run_params", "out_dir"):
        if (folder.path / DATA).exists() and not folder.simulation():
            raise InputError(f"this folder holds a {DATA} that bayesmap did not write. Choose another")
        if folder.simulation() and not overwrite:
            raise InputError(f"this folder already holds {DATA}. Choose another, or replace it with --overwrite")
    with _locked(config, folder):
        _make_room(data, folder, overwrite)
        (folder.path / MANIFEST).unlink(missing_ok=True)
        with _logged(data, logging.NullHandler()):
            yield folder.path / DATA


@contextmanager
def claimed(data: Data, resume: bool, overwrite: bool, map_files: Sequence[str] = ()) -> Iterator[None]:
    """A context in which the folder of a fit, or of a map with its `map_files`, is locked and receives the log.

    It then holds the manifest and the ini.
    """
    config, folder = data.config, folder_of(data.config)
    with _locked(config, folder):
        old, name = folder.manifest(), config.source.name if config.source.suffix == ".ini" else "params.ini"
        ours = old.ini if old else None
        if (folder.path / name).resolve() == config.source.resolve():
            copy = ours if ours == name or resume else None
        elif resume and ours:
            copy = ours
        else:
            copy = f"copy-of-{name}" if (folder.path / name).exists() and name != ours else name  # not over a user's
        new = Manifest(config.settings(), data.fingerprint(), copy, map_files=map_files)
        if resume and old:
            _check_resumable(config, old, new)
            if old.settings != new.settings:  # the summary marks a run as finished with the manifest's settings
                (folder.path / SUMMARY).unlink(missing_ok=True)
        else:
            _make_room(data, folder, overwrite)
        folder.write_manifest(new)
        if copy and (folder.path / copy).resolve() != config.source.resolve():
            write_text(folder.path / copy, config.text)
        with _logged(data, LogFile(folder.path / LOG)):
            yield
