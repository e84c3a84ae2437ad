"""Random rigs, drawn far more widely than any one camera varies, as V2V (Lou et al., 2025) does."""

from dataclasses import replace

import numpy as np

from models.training.scenes import RandomShot, spread


def random_rig(
    shot: RandomShot, rng: np.random.Generator, older: bool = False, faulty_share: float = 0.55
) -> RandomShot:
    """An `older` sensor is one such as a DAVIS: coarser, slower, and blind for longer after each event."""
    faulty = rng.random() < faulty_share

    def sometimes(chance: float, low: float, high: float, otherwise: float = 0.0) -> float:
        return spread(rng, low, high) if rng.random() < chance else otherwise

    sensor, threshold = shot.sensor, spread(rng, 0.14, 0.8 if older else 0.5)
    asymmetry = float(np.exp(rng.normal(0, 0.12 if faulty or older else 0.07)))
    sensor = replace(
        sensor,
        on_threshold=threshold * asymmetry,
        off_threshold=threshold / asymmetry,
        mismatch=spread(rng, 0.03, 0.22) if faulty else spread(rng, 0.02, 0.1),
        jitter=spread(rng, 0.02, 0.2 if faulty else 0.1),
        lag=spread(rng, 1e-4, (6e-3 if older else 3e-3) / (1 if faulty else 2)),
        dark_current=spread(rng, 0.002, 0.12) if older else sensor.dark_current,
        refractory_us=sometimes(0.7 if older else 0.2 * faulty, 600, 5000 if faulty else 3000, sensor.refractory_us),
        trail_us=round(sometimes(0.4, 5000, 100_000, 100_000)) * bool(sensor.trail_us),
        noise_hz=sometimes(0.15 * faulty, 0.4, 3, sensor.noise_hz),
        leak_hz=sometimes(0.3 * faulty, 0.02, 0.4),
        drop_share=sometimes(0.3 * faulty, 0.02, 0.35),
        readout_hz=sometimes(0.1 * older * faulty, 15, 100, sensor.readout_hz),
    )
    return replace(shot, sensor=sensor, optics=replace(shot.optics, flicker=sometimes(0.08 * faulty, 0.02, 0.2)))
