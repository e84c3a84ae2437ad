import numpy as np
import pytest

from capture_app.analysis.keyframes.intensity import EXPONENT, repair
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.segmentation.segmenter import Cycle, Phase, PhaseChange
from capture_app.calibration.drift_recording import calibrate_drift
from capture_app.reconstruction.frame import keyframe_picture
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import EventPacket, Events, Size
from drivers.sim.scene import Stage, open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import SIZE, Bench


def keyframes(packets, maker=None, size=SIZE):
    return [
        item for item in AperturePipeline(size, 1, maker or KeyframeMaker()).run(packets) if isinstance(item, Keyframe)
    ]


def keyframes_of(folder):
    source = Source(folder)
    return keyframes((packet for packet, _ in source.read()), KeyframeMaker(drift=source.drift), source.size)


def test_levels_follow_the_scenes_log_intensity():
    scene = open_scene("demo", SIZE)
    (keyframe,) = keyframes(shoot(SIZE, scene, iris_curve([0.3]), 0.6))
    assert np.corrcoef(keyframe.log_intensity.ravel(), np.log(scene.render(0.34)).ravel())[0, 1] > 0.95


def test_lone_faults_are_repaired_but_lines_and_shadows_stay():
    log_intensity = np.full((12, 12), 3, np.float32)
    log_intensity[:, 6], log_intensity[8:, :4] = 5, 0
    scene, silent = log_intensity.copy(), log_intensity == 0
    log_intensity[2, 2], log_intensity[2:4, 10], log_intensity[5, 3] = 7, 7, 0
    repaired = repair(log_intensity, silent | (log_intensity == 0))
    scene[8, 3] = repaired[8, 3]  # A median rounds a corner off.
    np.testing.assert_array_equal(repaired, scene)


def test_the_tone_curve_is_monotone_and_fills_the_range():
    log_intensity = np.random.default_rng(0).gamma(2, 1, 20_000)
    tone = ToneCurve.fit(log_intensity)
    assert (np.diff(tone.values) >= 0).all() and (np.diff(tone.log_intensity) > 0).all()
    assert np.ptp(np.quantile(tone(log_intensity), [0.005, 0.995])) > 0.85


def test_brightness_is_steady_across_a_change_of_schedule(tmp_path):
    with Bench(Schedule(period=1.0)) as bench:
        bench.engine.record(tmp_path, 3)
        bench.run(2)
        bench.engine.set_schedule(Schedule(0.4, 0.7, 1.0))
        folder = bench.finish_take().folder
    pictures = np.array([keyframe_picture(keyframe) for keyframe in keyframes_of(folder)], float)
    assert len(pictures) == 4
    assert np.abs(np.median(np.diff(pictures, axis=0), axis=(1, 2))).max() <= 3


BOARD = {"schedule": Schedule(period=0.6), "scene": "white", "width": 320, "height": 180}


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    with Bench(**BOARD) as bench:
        return calibrate_drift(Source(bench.record(tmp_path_factory.mktemp("board"), 7).folder))


def gradient(folder):
    columns = np.mean([keyframe.log_intensity for keyframe in keyframes_of(folder)], axis=(0, 1))
    return np.polyfit(np.linspace(0, 1, len(columns)), columns, 1)[0] / EXPONENT


def test_calibration_removes_the_irises_asymmetry(calibration, tmp_path):
    with Bench(**BOARD, seed=1) as bench:
        before = gradient(bench.record(tmp_path, 7).folder)
    with Bench(**BOARD, seed=1, calibrations=[calibration]) as bench:
        after = gradient(bench.record(tmp_path, 7).folder)
    assert before == pytest.approx(0.01, rel=0.3)
    assert abs(after) < 0.1 * before


def test_a_take_keeps_its_calibration_and_reports_a_mismatch(calibration, tmp_path):
    with Bench(**BOARD | {"schedule": Schedule(0.3, period=0.6)}, calibrations=[calibration]) as bench:
        take = bench.record(tmp_path, 1)
    assert DriftCalibration.load(take.folder / "drift.json") == calibration
    assert "A_E was 0.25 and is now 0.3" in str(take.verdict)
    assert Source(take.folder / "events.raw").drift is None


def test_a_matrix_for_another_size_is_refused(calibration):
    with pytest.raises(UserError, match="for a 320×180 sensor, not 640×360"):
        calibration.delays(Size(640, 360))


def test_a_scene_is_not_a_board(take):
    with pytest.raises(UserError, match="white board"):
        calibrate_drift(Source(take))


def test_a_scene_with_dark_parts_is_refused_for_both(tmp_path):
    with Bench(Schedule(period=0.6), light=0.3) as bench:
        source = Source(bench.record(tmp_path, 3).folder)
    with pytest.raises(UserError, match=r"not uniform. \d+% of the pixels stayed dark"):
        calibrate_drift(source)


def test_the_fixed_pattern_lessens_the_noise_on_another_board(tmp_path):
    sensor = SensorModel(mismatch=0.12)
    with Bench(Schedule(period=0.6), sensor=sensor, scene="white") as bench:
        calibrate_drift(Source(bench.record(tmp_path, 7).folder)).save(tmp_path / "drift.json")
    drift = DriftCalibration.load(tmp_path / "drift.json").delays(SIZE)
    packets = list(shoot(SIZE, Stage(SIZE, np.full(SIZE.shape, 0.3, np.float32)), iris_curve([0.3, 1]), 1.3, sensor))
    plain, corrected = (
        keyframes(packets, KeyframeMaker(drift=delays))[1].log_intensity.std() for delays in (None, drift)
    )
    assert corrected < 0.98 * plain


def test_highlights_survive_an_opening_that_was_doubted_for_a_moment():
    pipeline = AperturePipeline(SIZE, 1, KeyframeMaker())
    changes = [(1000, Phase.CLOSING, 1000), (5000, Phase.OPENING, 2000), (7000, Phase.CLOSING, 1000)]
    changes += [(9000, Phase.OPENING, 6000), (20_000, Phase.MOTION, 20_000, Cycle(6000, 20_000))]
    pipeline.segmenter.feed = lambda _: [PhaseChange(*change) for change in changes]
    y, x = np.indices(SIZE.shape, np.uint16).reshape(2, -1)
    events = Events(np.linspace(3000, 19_000, SIZE.pixels).astype(int), x, y, np.ones(SIZE.pixels, np.uint8))
    (keyframe,) = (item for item in pipeline.feed(EventPacket(events, None, 21_000)) if isinstance(item, Keyframe))
    assert keyframe.opening.scores.fired == 1
