from dataclasses import replace

import numpy as np
import pytest

from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.schema.schedule import Schedule
from capture_app.schema.scores import Closure
from capture_app.schema.settings import AdaptiveLimits
from capture_app.storage.source import Source
from capture_app.tuning.adaptive import AdaptiveController
from capture_app.tuning.autofocus import Autofocus
from capture_app.tuning.contact_sheet import contact_sheet
from capture_app.tuning.drift_measurement import DriftMeasurement
from capture_app.tuning.hold import GOOD_DB, affordable_hold
from capture_app.tuning.ranking import SweepSetting, Trial, rank
from capture_app.tuning.sweep import Sweep
from drivers.formats.roi import Roi
from drivers.sim.motor import IN_FOCUS
from drivers.sim.optics import Optics
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import SIZE, Bench


def scores_of(scene=None, ramp=0.13, sensor=None, optics=None):
    scene = scene or open_scene("demo", SIZE)
    packets = shoot(SIZE, scene, iris_curve([0.2 + ramp], ramp), 2 * ramp + 0.6, sensor, optics)
    items = AperturePipeline(SIZE, 1, KeyframeMaker()).run(packets)
    return next(item for item in items if isinstance(item, Keyframe)).opening.scores


def test_a_good_opening_gets_no_advice():
    scores = scores_of()
    assert scores.advice() == [] and 0.02 < scores.noise < 0.1 and scores.darkness > 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"optics": Optics(light=0.08)}, "stayed dark: raise A_E"),
        ({"sensor": SensorModel(readout_hz=60)}, "saturated"),
        ({"optics": Optics(leak=0.4)}, "leaks"),
        ({"scene": open_scene("demo", SIZE, pace=12), "ramp": 0.4}, "moved in the blind time"),
    ],
)
def test_each_weakness_gets_its_advice(change, words):
    assert words in " ".join(scores_of(**change).advice())


def test_sharpness_follows_the_focus_and_not_the_noise():
    scene = open_scene("demo", SIZE)

    class Defocused:
        def render(self, t):
            return Optics().blur(scene.render(t), 0.07)

    sharp, noisy = scores_of(), scores_of(sensor=SensorModel(mismatch=0.2))
    assert scores_of(Defocused()).sharpness < 0.7 * sharp.sharpness
    assert noisy.noise > sharp.noise and noisy.sharpness == pytest.approx(sharp.sharpness, rel=0.1)


def test_a_test_opening_fires_once_while_the_iris_rests():
    with Bench() as bench:
        bench.run(0.5)
        bench.engine.open_soon()
        bench.run(7)
        assert len(bench.engine.status().openings) == 1


@pytest.mark.parametrize(("light", "apertures"), [(0.04, (0.5, 1)), (8, (0.25,))])
def test_the_sweep_recommends_by_the_light_and_restores_the_rig(model, light, apertures):
    with Bench(Schedule(0.3), watched=True, light=light, width=96, height=64) as bench:
        bench.run_controller(sweep := Sweep(bench.send, (1, 1)), denoise=model.denoise)
        assert bench.engine.status().wanted == Schedule(0.3)
    assert sweep.best.setting.aperture in apertures and len(sweep.trials) == 14
    assert contact_sheet(sweep.trials, sweep.best).shape[1] > 1500


def test_of_two_equally_good_settings_the_one_with_less_blind_time_wins():
    scores, picture = scores_of(), np.zeros((8, 8), np.uint8)

    def trial(ramp, noise):
        return Trial(SweepSetting(ramp, 1, 0, 0), ramp, False, [picture], [replace(scores, noise=noise)], [0.0])

    assert rank([trial(0.25, 0.1), trial(0.13, 0.101)]).ramp == 0.13
    assert rank([trial(0.25, 0.1), trial(0.13, 0.12)]).ramp == 0.25


def test_saturating_settings_are_retried_with_fewer_events_and_never_recommended():
    with Bench(watched=True, sensor=SensorModel(readout_hz=90), width=96, height=64) as bench:
        bench.run_controller(sweep := Sweep(bench.send, (1, 1)))
        bench.run(0.1)
        assert bench.engine.status().camera.settings.biases["bias_diff_on"] == 0
    assert any(trial.saturated for trial in sweep.trials) and not sweep.best.saturated
    assert {(t.setting.bias_diff_on, t.setting.dwell) for t in sweep.trials[14:]} == {
        (25, 0),
        (25, 0.1),
        (50, 0),
        (50, 0.1),
    }


def through_a_change(folder, adaptive, start, light, factor, sensor=None):
    """Returns the scores from the third opening after the change, and the journal."""
    with Bench(start, watched=True, light=light, sensor=sensor) as bench:
        controller = AdaptiveController(bench.send, AdaptiveLimits(period=(1.5, 1.5)))
        go = (lambda **options: bench.run_controller(controller, **options)) if adaptive else bench.run
        bench.engine.record(folder, 10)
        go(seconds=2.8)
        bench.rig.camera.optics = replace(bench.rig.camera.optics, light=light * factor)
        go(until=lambda: not bench.engine.status().takes[-1].recording)
        take = bench.finish_take()
    return take.verdict.openings[-7:], Source(take.folder).journal


@pytest.mark.parametrize(
    "case",
    [
        (Schedule(period=1.5), 1, 1 / 16),
        (Schedule(0.5, period=1.5), 0.25, 16, SensorModel(readout_hz=220)),
    ],
)
def test_adaptive_mode_rides_out_a_sixteenfold_change_of_light(tmp_path, case):
    fixed, _ = through_a_change(tmp_path, False, *case)
    adapted, journal = through_a_change(tmp_path, True, *case)
    assert all(scores.fired < 0.99 or scores.saturated for scores in fixed)
    assert all(scores.fired >= 0.99 and not scores.saturated for scores in adapted)
    changes = [entry.details for entry in journal if entry.kind == "adaptive"]
    assert 0 < len(changes) <= 5 and all(change["reason"] and change["period"] >= 1.5 for change in changes)
    for name in ("aperture", "speed"):
        steps = np.diff([change[name] for change in changes])
        assert np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) <= 1


@pytest.fixture
def score_falls(monkeypatch):
    """Makes the error grow steadily, so that the score is just good after a hold of so many seconds."""

    def after(seconds):
        def closure(start_us, end_us, *_):
            return Closure(start_us, end_us, GOOD_DB - 10 * np.log10((end_us - start_us) / 1e6 / seconds), 58)

        monkeypatch.setattr("capture_app.quality.closure.Closure", closure)

    return after


@pytest.mark.parametrize(("hold", "period"), [(20, 4), (3, 3.3), (2, 2), (0.3, 1)])
def test_adaptive_mode_fits_the_period_to_the_closure_score(score_falls, hold, period):
    score_falls(hold)
    with Bench(Schedule(period=2), watched=True, width=96, height=64) as bench:
        bench.engine.set_cycling(True)
        limits = AdaptiveLimits(aperture=(0.25, 0.25), period=(1, 4))
        bench.run_controller(AdaptiveController(bench.send, limits), 12)
        assert bench.engine.status().wanted.period == period


def swept(monkeypatch, **simulation):
    monkeypatch.setattr("capture_app.tuning.sweep.APERTURES", (0.25,))
    monkeypatch.setattr("capture_app.tuning.sweep.SPEEDS", (1.0,))
    with Bench(watched=True, width=96, height=64, **simulation) as bench:
        bench.run_controller(sweep := Sweep(bench.send, periods=(1, 8)))
        assert bench.engine.status().wanted == Schedule()
    return sweep


@pytest.mark.parametrize(("hold", "period"), [(3, 3.26), (0.3, 1)])
def test_the_sweep_ends_by_choosing_the_period(monkeypatch, score_falls, hold, period):
    score_falls(hold)
    sweep = swept(monkeypatch)
    assert sweep.period == pytest.approx(period, abs=0.02) and f"τ {sweep.period:g} s" in sweep.message


def test_a_slow_scene_gets_a_longer_period_than_a_fast_one(monkeypatch):
    assert swept(monkeypatch, pace=0.1).period > 1.3 * swept(monkeypatch, pace=30).period


def test_a_hold_is_charged_only_for_the_error_that_it_added():
    def hold(db, quiet_db):
        return affordable_hold(Closure(0, 2_000_000, db, quiet_db))

    assert hold(GOOD_DB, 45) == pytest.approx(2) and hold(GOOD_DB - 6, 58) == pytest.approx(0.5, rel=0.02)
    assert hold(24, 24) == hold(50, 55) == 5  # Noisy keyframes of a still scene are no reason for more of them.
    assert hold(23, 30) == pytest.approx(2) and hold(15, 15) < 1


def test_adaptive_mode_leaves_the_period_alone_when_the_keyframes_fail(score_falls):
    score_falls(0.3)
    saturating = SensorModel(readout_hz=60)
    with Bench(Schedule(period=2), sensor=saturating, watched=True, width=96, height=64) as bench:
        bench.engine.set_cycling(True)
        limits = AdaptiveLimits(aperture=(0.25, 0.25), speed=(1, 1), period=(1, 4))
        bench.run_controller(AdaptiveController(bench.send, limits), 7)
        assert bench.engine.status().wanted.period == 2


@pytest.mark.parametrize(("scene", "words"), [("white", "From 8 openings"), ("demo", "not uniform")])
def test_the_board_is_measured_or_refused(scene, words):
    with Bench(watched=True, scene=scene) as bench:
        bench.run_controller(board := DriftMeasurement(bench.send))
        assert bench.engine.status().wanted == Schedule()
    assert words in board.message and (board.calibration is None) == (scene == "demo")


def focus_of(bench):
    bench.run(4)
    return bench.engine.status().lens.axes["focus"].position


def test_autofocus_finds_the_sharpest_position_from_far_off():
    with Bench(watched=True, focus=300) as bench:
        bench.run_controller(search := Autofocus(bench.send))
        assert focus_of(bench) == search.position == pytest.approx(IN_FOCUS, abs=80)


def test_autofocus_outlasts_an_opening_whose_events_were_lost():
    with Bench(watched=True, width=64, height=48, pace=0) as bench:
        bench.run_controller(search := Autofocus(bench.send), until=lambda: search.curve)
        bench.run(2)  # Further than a preview may fall behind.
        bench.run_controller(search, 40)
        assert search.position == pytest.approx(IN_FOCUS, abs=150) and bench.engine.status().wanted == Schedule()


def test_autofocus_follows_its_region():
    class NearOnTheLeft(Optics):
        def blur(self, scene, aperture, defocus=0.0):
            return np.hstack(
                [
                    Optics.blur(self, scene, aperture, defocus + 0.43)[:, :48],
                    Optics.blur(self, scene, aperture, defocus)[:, 48:],
                ]
            )

    with Bench(watched=True, width=96, height=64, pace=0) as bench:
        bench.rig.camera.optics = NearOnTheLeft()
        bench.run_controller(search := Autofocus(bench.send, Roi(0, 0, 44, 64)))
    assert search.position == pytest.approx(IN_FOCUS - 0.43 * 4000, abs=120)


@pytest.mark.parametrize(
    ("scene", "region", "words"),
    [("white", None, "No position"), ("dark", None, "No opening"), ("demo", Roi(50, 0, 32, 32), "must lie on")],
)
def test_autofocus_that_fails_says_why_and_leaves_the_focus(scene, region, words):
    with Bench(watched=True, width=64, height=48, scene=scene, focus=2500) as bench:
        bench.run_controller(search := Autofocus(bench.send, region))
        assert search.position is None and words in search.message and focus_of(bench) == 2500
