"""Taking over `out_dir`, so that it never holds a mix of two runs and nothing is lost unasked."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bayesmap.config.ini import RunConfig, differences
from bayesmap.errors import InputError
from bayesmap.io.atomic import write_text
from bayesmap.io.folder import DATA, LOG, MANIFEST, Manifest, RunFolder
from bayesmap.pipeline.inputs import Data

log = logging.getLogger(__name__)


def folder_of(config: RunConfig) -> RunFolder:
    """The folder that the ini names."""
    return RunFolder(Path(config.require("run_params", "out_dir", "it is the folder for the results")))


def refuse_if_used(config: RunConfig, folder: RunFolder) -> None:
    """Raise an error if the folder holds a fit. A simulation alone may be followed by a fit of its data."""
    manifest = folder.manifest()
    if (manifest and manifest.is_fit) or (not manifest and any(path.name != DATA for path in folder.outputs())):
        with config.blame("run_params", "out_dir"):
            raise InputError(
                "this folder already holds a run. Choose another, continue that run with --resume, "
                "or replace it with --overwrite"
            )


def _changes(old: Manifest, new: Manifest) -> list[str]:
    changes = differences(old.settings, new.settings)
    if old.version != new.version:
        changes.append(f"bayesmap was at version {old.version} and is now at {new.version}")
    return changes or ["the contents of its input files"] * (old.fingerprint != new.fingerprint)


def _own_data(data: Data, folder: RunFolder, new: Manifest) -> bool:
    """Whether the folder's ``data.h5`` holds the very data of this run."""
    if data.loaded is not None:
        return Path(data.config.params.datafile or "").resolve() == (folder.path / DATA).resolve()
    old = folder.manifest()
    return new.is_fit and old is not None and not _changes(old, new)


def _prepare(data: Data, folder: RunFolder, is_fit: bool, resume: bool, overwrite: bool) -> None:
    config, old = data.config, folder.manifest()
    copy = folder.path / (config.source.name if config.source.suffix == ".ini" else "params.ini")
    is_source = copy.resolve() == config.source.resolve()
    new = Manifest(config.settings(), data.fingerprint(), None if is_source else copy.name, is_fit)
    if resume and old and old.is_fit:
        if changes := _changes(old, new):
            raise InputError(
                f"{config.source}: the run in {folder.path} cannot be resumed, because it has changed: "
                f"{'; '.join(changes)}. Undo that, or start again with --overwrite"
            )
        if old.ini == copy.name and not copy.exists():
            write_text(copy, config.text)
        return

    keep = [config.source, *([folder.path / DATA] if _own_data(data, folder, new) else [])]
    if not overwrite:
        refuse_if_used(config, folder)
        with config.blame("run_params", "out_dir"):
            if (folder.path / DATA).exists() and folder.path / DATA not in keep:
                raise InputError(f"this folder already holds other data, {DATA}. Choose another, or use --overwrite")
    if copy.exists() and not is_source and not (old and old.ini == copy.name):
        new = Manifest(new.settings, new.fingerprint, f"copy-of-{copy.name}", is_fit)  # that name is a user's file
    folder.clear(keep=[*keep, folder.path / MANIFEST])
    folder.write_manifest(new)
    if new.ini:
        write_text(folder.path / new.ini, config.text)


@contextmanager
def claimed(data: Data, is_fit: bool, resume: bool, overwrite: bool) -> Iterator[RunFolder]:
    """The folder of this run: locked, ready to be written to, and receiving the log."""
    folder, logger = folder_of(data.config), logging.getLogger("bayesmap")
    with ExitStack() as stack:
        with data.config.blame("run_params", "out_dir"):
            stack.enter_context(folder.locked())
        _prepare(data, folder, is_fit, resume, overwrite)

        handler = logging.FileHandler(folder.path / LOG, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        stack.callback(handler.close)
        stack.callback(logger.removeHandler, handler)
        stack.callback(logger.setLevel, logger.level)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        for note in (*data.notes, f"seed: {data.config.run_params.seed}"):
            log.info(note)
        yield folder
