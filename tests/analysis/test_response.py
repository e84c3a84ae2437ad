import numpy as np
import pytest

from benchmarks.quality import unseen_photos
from capture_app.analysis.frame_pipeline import FramePipeline, ReferenceFrame
from capture_app.analysis.keyframes.contrast_thresholds import from_opening
from capture_app.analysis.keyframes.denoiser_input import make_denoiser_input, medians_by
from capture_app.analysis.keyframes.gamma import GammaEstimator, frame_log_intensity
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.reconstruction.channels import PassStart
from capture_app.reconstruction.frame import to_grey
from drivers.formats.events import Size
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from models.training.openings import film_opening
from tests.bench import SIZE as PAN_SIZE
from tests.reconstruction.test_fusion import panning_scene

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


@pytest.mark.parametrize("gamma", [1, 2.2])
def test_most_pictures_tell_their_gamma(gamma):
    exposed = (photo / np.quantile(photo, 0.95) / 1.5 for photo in unseen_photos())
    found = np.array([GammaEstimator(to_grey(light, 1 / gamma)).gamma for light in exposed])
    assert (found > 1).all() and (found < 2.2).all() and np.median(np.abs(np.log(found / gamma))) < np.log(2.2) / 2


@pytest.mark.parametrize("gamma", [1, 2.2])
def test_a_pan_shows_that_dark_pictures_are_encoded_and_both_passes_learn_it(gamma):
    scene, sensor = panning_scene(), SensorModel(dark_current=0.08)
    pictures = [ReferenceFrame(t_us, to_grey(scene.render(t_us / 1e6) / 4, 1 / gamma)) for t_us in (20_000, 600_000)]
    items = FramePipeline(PAN_SIZE, None, pictures, []).run(shoot(PAN_SIZE, scene, iris_curve([]), 0.62, sensor))
    first, last = (item for item in items if isinstance(item, Keyframe))
    true = frame_log_intensity(pictures[0].picture / 255, gamma)
    live, full = (np.abs(PassStart.after(first, known).log_intensity - true).mean() for known in (None, last))
    assert full < 0.05 and (live > 0.2 or gamma == 1)
