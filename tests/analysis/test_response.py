import numpy as np
import pytest

from benchmarks.quality import unseen_photos
from capture_app.analysis.keyframes.contrast_thresholds import from_opening
from capture_app.analysis.keyframes.denoiser_input import make_denoiser_input, medians_by
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from drivers.formats.events import Size
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from models.training.openings import film_opening

SIZE = Size(96, 64)


def test_events_add_up_better_on_a_keyframe_than_on_its_first_events_levels():
    photos, rng, errors = unseen_photos(), np.random.default_rng(0), []
    for filmed in filter(None, (film_opening(photos, [], rng) for _ in range(60))):
        made = make_denoiser_input(filmed.closing, filmed.opening, filmed.end_us)
        counted = from_opening(made.level, filmed.opening.counts, filmed.closing.counts)
        for picture, thresholds in (made.level, counted), (made.channels[0], made.thresholds):
            true, measured = medians_by(filmed.midway.ravel(), picture.ravel())
            errors.append(np.std(measured * filmed.thresholds.on / thresholds.on - true))
    assert np.mean(errors[1::2]) < 0.85 * np.mean(errors[::2]), np.round(errors, 2)


@pytest.mark.parametrize("filtered", [False, True])
def test_a_filtered_opening_is_marked_and_left_as_it_is(filtered):
    packets = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.4]), 0.9, SensorModel(trail_us=100_000 * filtered))
    keyframe = next(one for one in AperturePipeline(SIZE, 1, KeyframeMaker()).run(packets) if isinstance(one, Keyframe))
    assert keyframe.filtered == filtered == np.allclose(keyframe.log_intensity, keyframe.level, atol=1e-3)
