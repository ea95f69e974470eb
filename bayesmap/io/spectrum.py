"""A spectrum in a text file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bayesmap.errors import InputError
from bayesmap.io.quantities import FREQUENCY, NO_UNIT, Quantity, read_quantities
from bayesmap.io.reading import reading
from bayesmap.io.text_table import TextTable
from bayesmap.models.tabulated import Tabulated

_ADVICE = "Give the value itself, and not its logarithm"
_QUANTITIES = {
    "f": FREQUENCY,
    "omega": Quantity(("omega", "omegagw", "omegaf", "omegagwf", "ω", "ωgw"), NO_UNIT, 0, np.inf, _ADVICE),
    "psd": Quantity(("psd", "sh", "shf", "strainpsd"), dict.fromkeys(("1/hz", "hz^-1", "s"), 1.0), 0, 1e-15, _ADVICE),
}
_LEAST_OMEGA = 1e-25  # far below what can be seen, and far above any strain PSD that can


def read_spectrum(path: str | Path, columns: Sequence[str] = ()) -> Tabulated:
    """The spectrum in a table of ``f`` and either ``omega`` or ``psd``, the S_h of both polarisations.

    `columns` names all columns, unless a header does. Two without names are ``f`` and ``omega``.
    """
    with reading(path := Path(path), named=True):
        chunks = list(read_quantities(TextTable.at(path, 2), _QUANTITIES, columns, usual=("f", "omega")))
        if "f" not in chunks[0] or len(chunks[0]) < 2:
            raise InputError(
                "its columns must include f and either omega or psd. Name them in its header or in columns"
            )
        key = "omega" if "omega" in chunks[0] else "psd"
        rows = np.unique(np.hstack([[chunk["f"], chunk[key]] for chunk in chunks]), axis=1)
        freqs, values = rows[:, rows[0] > 0]
        if (twice := freqs[1:][np.diff(freqs) == 0]).size:
            raise InputError(f"it has two values at f = {twice[0]:g} Hz. Remove one, or print more digits")
        if key == "omega" and 0 < values.max(initial=0) < _LEAST_OMEGA:
            raise InputError(f"Ω is at most {values.max():g}. If that is a strain PSD, name its column psd")
        return Tabulated(freqs, values) if key == "omega" else Tabulated.from_strain_psd(freqs, values)
