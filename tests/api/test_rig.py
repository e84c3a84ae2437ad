"""The rig from a script. These run on the wall clock, so they wait for conditions and assert no timings."""

import json
from itertools import islice

import pytest

from capture_app.api import UserError, connect, list_takes
from capture_app.schema.journal import read_journal
from capture_app.tuning import sweep
from tests.bench import until


@pytest.fixture
def rig():
    with connect(camera="sim", size="64x48") as rig:
        rig.set_schedule(period=0.8)
        yield rig


def test_a_take_runs_while_the_script_steers_and_watches(rig, tmp_path):
    running = rig.start(tmp_path, name="a")
    assert running.recording and not running.done
    with pytest.raises(TimeoutError):
        running.wait(0)
    for refused in (lambda: rig.start(tmp_path), lambda: rig.move_lens(focus=5), lambda: rig.set_camera(trigger=True)):
        with pytest.raises(UserError, match="while a take"):
            refused()
    frames, keyframe = list(islice(rig.live_frames(), 3)), next(rig.live_keyframes())
    assert frames[0].t_us < frames[1].t_us < frames[2].t_us and frames[0].picture.shape == (48, 64)
    assert keyframe.scores.fired > 0.9 and keyframe.picture.std() > 10
    t_us = running.mark("now")
    rig.set_schedule(aperture=0.3)
    until(lambda: running.cycles)
    running.stop()
    take = running.wait()
    assert take.verdict.good and running.cycles == take.verdict.cycles
    assert [(one.t_us, one.text) for one in take.labels.markers] == [(t_us, "now")]
    assert take.cycles[0].open_t_us < t_us < take.cycles[-1].motion_t_us
    assert 0.3 in [entry.details.get("aperture") for entry in read_journal(take.path / "journal.jsonl")]


def test_settings_reach_the_take_and_outlast_a_reconnection(rig, tmp_path):
    rig.set_camera(biases={"bias_diff_on": 7})
    rig.move_lens(focus=2900)
    rig.set_camera(roi=(8, 0, 48, 40))
    take = rig.record(tmp_path, 1, period=0.7)
    stored = json.loads((take.path / "take.json").read_bytes())
    assert (take.width, stored["camera"]["settings"]["biases"]["bias_diff_on"]) == (48, 7)
    assert (stored["lens"]["axes"]["focus"]["position"], stored["schedule"]["period"]) == (2900, 0.7)
    assert rig.schedule.period == 0.8


def test_wrong_values_are_refused_and_change_nothing(rig, tmp_path):
    (tmp_path / "file").write_text("x")
    for wrong in (
        lambda: rig.set_schedule(aperture=3),
        lambda: rig.set_camera(biases={"bias_diff_on": 9999}),
        lambda: rig.set_camera(roi=(0, 0, 999, 9)),
        lambda: rig.move_lens(tilt=1),
        lambda: rig.start(tmp_path, 0),
        lambda: rig.start(tmp_path, until_good=True),
        lambda: rig.start(tmp_path, 1, delay=5, period=0.01),
        lambda: rig.start(tmp_path / "file", 1, period=2),
        lambda: rig.calibrate("colour"),
        lambda: rig.set_adaptive(period=(3, 1)),
    ):
        with pytest.raises((UserError, OSError)):
            wrong()
    assert rig.schedule.period == 0.8 and not list_takes(tmp_path)


def test_a_delayed_take_can_be_called_off_or_go_on_until_good(rig, tmp_path):
    running = rig.start(tmp_path, 1, delay=3600)
    running.stop()
    with pytest.raises(UserError, match="before it began"):
        running.wait()
    assert not list_takes(tmp_path)
    assert sum(cycle.good for cycle in rig.record(tmp_path, 2, until_good=True, delay=0.1).verdict.cycles) >= 2


@pytest.mark.parametrize("error", [None, KeyboardInterrupt])
def test_leaving_finishes_the_take(tmp_path, error):
    try:
        with connect(camera="sim", size="64x48") as rig:
            running = rig.start(tmp_path, period=0.8)
            until(lambda: running.cycles)
            if error:
                raise error
    except KeyboardInterrupt:
        pass
    stored = json.loads((running.path / "take.json").read_bytes())
    assert stored["verdict"]["cycles"] and stored["ending"] == ("stopped" if error else "completed")
    with pytest.raises(UserError, match="no longer connected"):
        rig.start(tmp_path)


def test_tuning_is_applied_and_adaptive_mode_keeps_its_limits(rig, monkeypatch):
    monkeypatch.setattr(sweep, "APERTURES", (1 / 8, 1 / 2))
    monkeypatch.setattr(sweep, "SPEEDS", (1.0,))
    monkeypatch.setattr(sweep.Sweep.__init__, "__defaults__", ((0.8, 1.2),))
    tuning = rig.tune()
    assert rig.schedule.period == tuning.period
    assert rig.schedule.aperture == tuning.recommended.aperture and tuning.contact_sheet.std() > 10
    rig.set_adaptive(aperture=(0.7, 0.8))
    rig.set_cycling()
    until(lambda: 0.7 <= rig.schedule.aperture <= 0.8)


def test_calibrations_are_stored_and_used(tmp_path):
    with connect(camera="sim", size="64x48", scene="white") as rig:
        assert "pixel" in rig.calibrate("hot-pixels")
        assert "openings" in rig.calibrate("drift")
        assert list(rig.record(tmp_path, 1, period=0.8).path.glob("drift*.json"))


def test_autofocus_finds_the_simulators_focus():
    with connect(camera="sim", size="96x64", sim_focus=1000) as rig:
        position = rig.autofocus()
        assert abs(position - 3000) < 400 and rig.lens.axes["focus"].position == position
