"""Noise made by lisainstrument and combined by pytdi. Nothing here imports bayesmap."""

import numpy as np
from lisainstrument import Instrument
from pytdi import Data, michelson

from tests.outside import ARM, LIGHT, LINKS

_SKIPPED = 100  # samples at each end, where the delays have no data


def instrument_noise(duration, step, seed, orbits=None, noises=("test-mass", "oms", "backlink"), **changes):
    """Times and second-generation X, Y, Z in fractional frequency, of these `noises`.

    They have lisainstrument's levels and shapes, but for the `changes`. Without a file of `orbits` the arms are equal.
    """
    instrument = Instrument(
        size=round(duration / step) + 2 * _SKIPPED,
        dt=step,
        t0=0.0,
        seed=seed,
        physics_upsampling=1,
        aafilter=None,
        orbits=orbits or dict.fromkeys(LINKS, ARM / LIGHT),
        orbit_dataset="tcb/ltt",
        lock="six",
        **changes,
    )
    instrument.disable_all_noises(excluding=list(noises))
    instrument.simulate()
    data = Data.from_instrument(instrument)
    combinations = michelson.X2, michelson.Y2, michelson.Z2
    channels = np.array([each.build(**data.args)(data.measurements) for each in combinations])
    return instrument.t[_SKIPPED:-_SKIPPED], channels[:, _SKIPPED:-_SKIPPED] / instrument.central_freq
