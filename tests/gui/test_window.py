import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction

from capture_app.analysis.recording_index import RecordingIndex
from capture_app.core.preview import feeds
from capture_app.core.preview.worker import Preview
from capture_app.reconstruction.runtime.networks import Networks
from capture_app.schema.settings import RigConfig, Settings
from capture_app.storage.settings import load_settings, settings_path
from capture_app.storage.source import Source
from drivers.formats.events import EventPacket, Events
from drivers.formats.evt3 import WRAP_US
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw
from tests.bench import RELEASED, SIZE, assert_same, peer_events, read_events, until
from tests.screen import on_screen, type_into
from tests.systems import WINDOWS


def test_an_operator_tunes_records_and_replays(open_window, qtbot, wait):
    with open_window(start_us=WRAP_US - 200_000) as window:
        core, period = window.core, window.schedule_panel.fields["period"]
        wait(lambda: core.snapshot.keyframe is not None and core.snapshot.t_us > WRAP_US)
        wait(lambda: on_screen(window.viewer.main).std() > 20)
        assert "SIMULATED" in window.banner.label.text()
        wait(lambda: window.status_line.figures["provider"].text().startswith("ONNX on C"))

        type_into(qtbot, period, "0.1")
        qtbot.keyClick(period, Qt.Key.Key_Return)
        assert "from 0.361 to 600 s" in window.schedule_panel.refusal.text() and period.value() == 5.26

        window.record_panel.cycles.setValue(2)
        type_into(qtbot, period, "1,2")
        qtbot.keyClick(period, Qt.Key.Key_R)  # Straight from the field, without Enter.
        wait(lambda: "Good." in window.report.words.text())
        folder = core.link.status.takes[-1].folder

        wait(window.report.replay.isVisible)
        qtbot.mouseClick(window.report.replay, Qt.MouseButton.LeftButton)
        wait(lambda: core.replay and core.replay.ended and len(core.snapshot.cycles) == 3)
        wait(lambda: folder.name in window.banner.label.text() and on_screen(window.viewer.main).std() > 20)
        assert core.settings.schedule.period == 1.2

    source = Source(folder)
    openings = [cycle.open_t_us for cycle in RecordingIndex(source).run().cycles]
    assert np.diff(openings) == pytest.approx([1.2e6, 1.2e6], rel=0.25)
    assert source.take.clock_offset_us == WRAP_US and source.take.schedule.period == 1.2
    assert_same(peer_events(folder / "events.raw"), read_events(folder / "events.raw"))


def test_one_key_starts_and_stops_and_quitting_finishes_a_take(open_window, qtbot, wait, tmp_path):
    with open_window() as window:
        wait(window.record_panel.button.isEnabled)
        qtbot.keyClick(window, Qt.Key.Key_R)
        wait(lambda: "Stop" in window.record_panel.button.text())
        qtbot.keyClick(window, Qt.Key.Key_R)
        wait(lambda: "Good." in window.report.words.text())
        qtbot.keyClick(window, Qt.Key.Key_R)
    assert [Source(folder).take.verdict.good for folder in (tmp_path / "takes").iterdir()] == [True, True]


def test_the_camera_and_the_lens_are_tuned_live(open_window, wait):
    with open_window() as window:
        core = window.core
        wait(window.camera_panel.isEnabled)
        window.camera_panel.biases["bias_diff_on"].setValue(20)
        window.lens_panel.axes["focus"].setValue(2900)
        wait(lambda: core.link.status.camera.settings.biases["bias_diff_on"] == 20)
        wait(lambda: core.link.status.lens.axes["focus"].position == 2900)
        window.camera_panel.roi.setText("10,10,80,48")
        window.camera_panel.roi.editingFinished.emit()
        wait(lambda: core.snapshot.keyframe is not None and core.snapshot.keyframe.shape == (48, 80))
        assert core.link.status.camera.settings.biases["bias_diff_on"] == 20


def test_after_a_pulled_cable_the_take_is_flagged_and_the_window_reconnects(open_window, qtbot, wait, hal, tmp_path):
    t = np.arange(0, 100_000_000, 10_000)
    ticks = Events(t, *(np.ones(len(t), kind) for kind in (np.uint16, np.uint16, np.uint8)))
    path = write_raw(tmp_path / "quiet.raw", SIZE, [EventPacket(ticks, None, 100_000_000)])
    (cable := tmp_path / "cable").touch()
    hal(file=str(path), rate=path.stat().st_size / 100, cable=str(cable))
    with open_window(choice=RigConfig("metavision", "sim")) as window:
        wait(window.record_panel.button.isEnabled)
        window.toggle_recording()
        wait(lambda: window.core.link.take and window.core.link.take.written_bytes > 20_000)
        cable.unlink()
        wait(lambda: "Reshoot. The camera is disconnected" in window.report.words.text())
        assert window.banner.label.text().startswith("STOPPED")
        assert RecordingIndex(Source(window.core.link.status.takes[-1].folder)).run().events > 0
        cable.touch()
        qtbot.mouseClick(window.banner.button, Qt.MouseButton.LeftButton)
        wait(lambda: window.banner.label.text().startswith("LIVE") and window.record_panel.button.isEnabled())


def test_the_released_model_runs_live_and_costs_the_take_nothing(open_window, wait, released):
    with open_window(model=str(released)) as window:
        core = window.core
        wait(lambda: core.snapshot.keyframe is not None)
        window.record_panel.cycles.setValue(2)
        window.schedule_panel.fields["period"].setValue(1)
        window.toggle_recording()
        wait(lambda: core.link.status.takes and core.link.status.takes[-1].verdict)
        take = core.link.status.takes[-1]
        assert core.snapshot.live.shape == SIZE.shape and not core.preview.failed
    index = RecordingIndex(Source(take.folder)).run()
    assert take.verdict.good and len(index.cycles) == 3 and index.time_jumps == 0


def test_the_model_has_met_its_sizes_before_the_first_event(take, monkeypatch):
    calls, read = [], feeds.ReplayFeed.read
    monkeypatch.setattr(feeds.ReplayFeed, "read", lambda feed: calls.append("read") or read(feed))
    run = Networks.run
    monkeypatch.setattr(Networks, "run", lambda *given: calls.append((given[1], given[2].shape)) or run(*given))
    preview = Preview(lambda: feeds.ReplayFeed(Source(take)), "compact")
    until(lambda: preview.failed or (preview.feed and preview.feed.ended))
    preview.stop()
    preview.thread.join()
    first = calls.index("read")
    assert set(calls[first:]) - set(calls[:first]) == {"read"} and len(set(calls[first:])) == 4


def test_a_calibration_runs_from_the_window_and_the_rig_comes_back(open_window, wait):
    with open_window() as window:
        wait(window.record_panel.button.isEnabled)
        next(action for action in window.findChildren(QAction) if "hot pixels" in action.text()).trigger()
        wait(lambda: "masked 1." in window.banner.label.text() and window.core.snapshot.keyframe is not None)
        assert len(window.core.link.status.camera.settings.masked) == 1


def test_a_davis_file_plays_and_seeks(open_window, wait, data):
    with open_window(data / "davis/davis346.aedat4") as window:
        core = window.core
        wait(lambda: core.replay and core.replay.ended and window.playback.slider.maximum() > 2000)
        window.playback.slider.setValue(1000)
        wait(lambda: 0 <= core.replay.index.first_t_us + 1_000_000 - core.snapshot.t_us < 34_000)
        wait(lambda: on_screen(window.viewer.main).std() > 5)


def test_an_amed_sequence_plays(open_window, wait):
    with open_window(RELEASED / "sequence") as window:
        wait(lambda: window.core.replay and window.core.replay.ended and on_screen(window.viewer.main).std() > 5)
        assert window.core.snapshot.keyframe is not None


def test_replay_pauses_seeks_and_shows_every_view(open_window, qtbot, wait, take):
    with open_window(take) as window:
        core = window.core
        wait(lambda: core.replay and core.replay.ended and window.playback.slider.maximum() > 2000)
        for ms in (2100, 1100):
            window.playback.slider.setValue(ms)
            wanted_us = core.replay.index.first_t_us + 1000 * ms
            wait(lambda wanted_us=wanted_us: 0 <= wanted_us - core.snapshot.t_us < 34_000)
            assert core.replay.paused and core.snapshot.live is not None

        qtbot.keyClick(window, Qt.Key.Key_S)
        wait(lambda: window.viewer.side.picture is core.snapshot.events)
        assert window.viewer.side.caption.text() == "Orange is ON, blue is OFF"
        qtbot.keyClick(window, Qt.Key.Key_3)
        wait(lambda: window.viewer.main.picture is core.snapshot.keyframe)
        qtbot.keyClick(window, Qt.Key.Key_4)
        qtbot.keyClick(window, Qt.Key.Key_Space)
        wait(lambda: "In a loop" in window.viewer.main.caption.text())


def test_a_stream_without_an_opening_shows_its_events_and_says_why(open_window, wait, tmp_path):
    name = "&amp;plain.raw" if WINDOWS else "<b>plain.raw"  # Markup, as far as a file's name may have it.
    path = write_raw(tmp_path / name, SIZE, shoot(SIZE, open_scene("demo", SIZE), iris_curve([]), 0.3))
    with open_window(path) as window:
        wait(lambda: window.viewer.main.picture is not None and window.viewer.main.picture.any())
        assert "No keyframe" in window.viewer.main.caption.text()
        assert name in window.banner.label.text() and window.banner.label.textFormat() is Qt.TextFormat.PlainText


def test_a_bad_file_is_explained_in_the_window(open_window, wait, tmp_path):
    (path := tmp_path / "empty.raw").touch()
    with open_window(path) as window:
        wait(lambda: "no header" in window.viewer.main.message.text())


def test_settings_persist_and_a_broken_file_is_kept():
    Settings(cycles=3, side_view="keyframe").save(settings_path())
    assert load_settings() == (Settings(cycles=3, side_view="keyframe"), "")
    settings_path().write_text("{oops")
    settings, notice = load_settings()
    assert settings == Settings() and "not valid JSON" in notice
    assert [path.read_text() for path in settings_path().parent.iterdir()] == ["{oops"]


def test_a_replay_keeps_the_recordings_pace(take, monkeypatch):
    now = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(feeds, "time", now)
    with closing(feeds.ReplayFeed(Source(take))) as feed:
        assert feed.lag_us(200_000) == 0 and feed.lag_us(700_000) == -500_000
        now.monotonic = lambda: 0.5
        assert feed.lag_us(700_000) == 0
        feed.speed, now.monotonic = 0.25, lambda: 1.5
        assert feed.position_us == 950_000


def test_darkness_keeps_the_display_going_and_trigger_edges_are_counted(open_window, wait, tmp_path):
    lone = Events(np.array([100]), *(np.ones(1, kind) for kind in (np.uint16, np.uint16, np.uint8)))
    path = write_raw(tmp_path / "dark.raw", SIZE, [EventPacket(lone, None, 500_000)])
    path.write_bytes(path.read_bytes() + b"\x01\xa0\x00\xa0")
    with open_window(path) as window:
        wait(
            lambda: (
                window.core.snapshot.t_us > 450_000 and "2 trigger edges" in window.status_line.figures["events"].text()
            )
        )


def test_the_app_starts_beside_another_qt_and_ends_on_sigterm(qapp, take, tmp_path):
    (tmp_path / "libqxcb.so").write_text("not a plugin")
    code = """
import signal, capture_app.cli, capture_app.gui.launch as launch
launch.WindowHost._save_changes = lambda _: signal.raise_signal(signal.SIGTERM)
launch._SAVE_EVERY_MS = 100
capture_app.cli.main()
"""
    environment = os.environ | {"QT_QPA_PLATFORM_PLUGIN_PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code, "gui", take], check=True, env=environment, cwd=RELEASED.parents[2])
    assert settings_path().exists()


def test_garbage_is_collected_on_the_windows_thread_alone(open_window, take, wait):
    """Elsewhere, destroying one of Qt's objects can deadlock with the window."""
    threads = []
    gc.enable()
    with open_window(take) as window:
        gc.callbacks.append(note := lambda *_: threads.append(threading.current_thread()))
        try:
            with ThreadPoolExecutor(1) as other:
                other.submit(lambda: [[] for _ in range(200_000)]).result()
            wait(lambda: threads and window.core.snapshot.layers)
        finally:
            gc.callbacks.remove(note)
    assert set(threads) == {threading.main_thread()}
