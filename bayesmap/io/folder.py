"""The folder of a run: who may write to it, and what it remembers for a resumed run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from bayesmap import __version__
from bayesmap.errors import InputError
from bayesmap.io.atomic import PARTIAL, atomically, is_full, write_text
from bayesmap.io.report import reports_in
from bayesmap.io.series import read_recipe

MANIFEST, RESULT, CHECKPOINT, DATA, LOG = "run.json", "result.h5", "checkpoint.npz", "data.h5", "run.log"
LOCK = ".lock"
SUMMARY = "summary.json"
"""It marks a folder as finished, so it is written last and removed first."""

_OUTPUTS = (
    *(SUMMARY, RESULT, CHECKPOINT, LOG),
    *("post_samples.txt", "logz.txt", "logzerr.txt", "corner.png", "spectra.png", "residuals.png"),
)
_FOR_EACH_SKY = (
    *("skymap_{}.fits", "metrics_{}.txt", "alm_{}.txt", "narrowing_{}.txt"),
    *("skymap_{}.png", "multipoles_{}.png", "narrowing_{}.png"),
)


@dataclass(frozen=True)
class Manifest:
    """Which fit or map a folder holds. It is written before anything else."""

    settings: dict[str, dict[str, Any]]  # resolved, with the seed
    fingerprint: str  # of the data that were read from files
    ini: str | None  # the name of our copy of the ini file
    version: str = __version__
    map_files: Sequence[str] = ()  # the names of a map's files. A fit has none


@dataclass(frozen=True)
class RunFolder:
    """The folder at `path`, which need not exist yet."""

    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other runs out of it."""
        lock = FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.path} is in use by a run that is still going. Wait, or choose another") from None
        except OSError as error:
            if is_full(error):
                raise
            raise InputError(f"{self.path} cannot be written to ({error.strerror}). Choose another folder") from None
        try:
            yield
        finally:
            lock.release()

    def manifest(self) -> Manifest | None:
        """The manifest, if there is a readable one."""
        try:
            return Manifest(**json.loads((self.path / MANIFEST).read_text(encoding="utf-8")))
        except (OSError, ValueError, TypeError):
            return None

    def write_manifest(self, manifest: Manifest) -> None:
        """Record which run this is."""
        write_text(self.path / MANIFEST, json.dumps(asdict(manifest), indent=1))

    def simulation(self) -> dict[str, Any] | None:
        """The recipe of the folder's ``data.h5``, if there is one and we wrote it."""
        return read_recipe(self.path / DATA)

    def seed(self) -> int | None:
        """The seed of the fit or else of the simulation that the folder holds."""
        manifest = self.manifest()
        return (manifest.settings if manifest else self.simulation() or {}).get("run_params", {}).get("seed")

    def outputs(self) -> list[Path]:
        """The files that a run wrote here, with the manifest last. All other files are the user's."""
        names = [*_OUTPUTS, DATA] if self.simulation() else [*_OUTPUTS]
        names += [path.name for path in reports_in(self.path, "run")]
        if manifest := self.manifest():
            components = manifest.settings["params"].get("model", "").split("+")
            names += [pattern.format(name) for pattern in _FOR_EACH_SKY for name in components]
            names += [*manifest.map_files, manifest.ini] if manifest.ini else manifest.map_files
        paths = [self.path / Path(name).name for name in (*names, MANIFEST)]
        return [path for path in paths if path.is_file()]

    def clear(self, keep: list[Path]) -> None:
        """Remove the `outputs` and unfinished files, except for those to `keep`."""
        for path in (*self.path.glob(PARTIAL + "*"), *self.outputs()):
            if path.resolve() not in [kept.resolve() for kept in keep]:
                path.unlink()

    def remove_figures(self) -> None:
        """Remove the figures among the `outputs`, and the report that shows them."""
        for path in self.outputs():
            if path.suffix in (".png", ".html"):
                path.unlink()

    def write_checkpoint(self, entries: list[np.ndarray]) -> None:
        """Store the entries (row, column) of a `Journal`, which all have the same columns."""
        with atomically(self.path / CHECKPOINT) as temporary:
            np.savez(temporary, rows=np.concatenate(entries), counts=[len(entry) for entry in entries])

    def read_checkpoint(self) -> list[np.ndarray]:
        """The stored entries, or none."""
        if not (path := self.path / CHECKPOINT).exists():
            return []
        try:
            with np.load(path) as stored:
                return np.split(stored["rows"], np.cumsum(stored["counts"])[:-1])
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{path} is damaged. Delete it and resume: the run starts over, to the same end") from None
