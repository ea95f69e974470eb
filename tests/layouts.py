"""Files in the layouts of other programs, written with h5py. Nothing here imports bayesmap."""

import h5py
import numpy as np

LASER = 2.816e14
_COSINE, _SINE = np.cos(np.radians(84381.406 / 3600)), np.sin(np.radians(84381.406 / 3600))
TO_EQUATORIAL = np.array([[1, 0, 0], [0, _COSINE, -_SINE], [0, _SINE, _COSINE]])


def write_mojito(path, start, step, channels, flags=None, orbit=None):
    """Fractional-frequency `channels` in hertz, and an `orbit` of a start, a step and ecliptic positions."""
    with h5py.File(path, "w") as file:
        file.attrs.update(pipeline_name="test", lolipops_version="1.0", laser_frequency=LASER)
        file.create_group("tdis/sampling").attrs.update(t0=start, dt=step, size=channels.shape[1])
        for name, channel in zip("XYZ", channels, strict=True):
            file[f"tdis/{name}2"] = LASER * channel
        if flags is not None:
            file["tdis/tdi_flags"] = flags.astype("i8")
        if orbit:
            file.create_group("orbits/sampling").attrs.update(t0=orbit[0], dt=orbit[1], size=len(orbit[2]))
            for craft in range(3):
                file[f"orbits/sc_position_{craft + 1}"] = orbit[2][:, craft] @ TO_EQUATORIAL.T
    return path
