"""The operator's routine, in the real window."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFileDialog, QMessageBox, QPlainTextEdit, QProgressBar

from capture_app.gui.setup.measurement_dialogs import DriftDialog, TuneDialog
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import AdaptiveLimits, Settings
from capture_app.storage.source import Source
from drivers.datasets.readers import SUFFIXES
from tests.bench import FORMAT_1, RELEASED
from tests.screen import on_screen, trigger

Key = Qt.Key


def test_a_shot_list_advances_goes_back_for_a_rejected_take_and_resumes(open_window, qtbot, wait, tmp_path):
    (path := tmp_path / "shots.csv").write_text("scene;cycles;period;notes\n<b>yard;1;0,6;=x\ngate;1;0,7;\n")
    settings = Settings(recordings=tmp_path / "takes", shot_list=path)
    with open_window(settings=settings) as window:
        panel = window.record_panel
        for number in (1, 2):
            wait(lambda: panel.scene.text() == "<b>yard" and panel.button.isEnabled())
            qtbot.keyClick(window, Key.Key_R)
            wait(lambda: panel.scene.text() == "gate" and "Shot 2 of 2" in panel.shot.text())
            if number == 1:
                qtbot.keyClick(window, Key.Key_X)
    assert Labels.of(tmp_path / "takes/b_yard_001") == Labels(
        scene="<b>yard", notes="=x", shot="<b>yard", choice="reject"
    )
    assert Source(tmp_path / "takes/b_yard_002").take.schedule.period == 0.6
    with open_window(settings=Settings(recordings=tmp_path / "takes", shot_list=path)) as window:
        wait(lambda: window.record_panel.scene.text() == "gate" and window.core.settings.schedule.period == 0.7)


def test_pinning_presets_undo_and_focus(open_window, qtbot, wait):
    with open_window() as window:
        core, panel, viewer = window.core, window.schedule_panel, window.viewer
        wait(lambda: "good" in window.advice.text())
        qtbot.keyClick(window, Key.Key_P)
        panel.fields["aperture"].setValue(0.05)
        panel.save_preset("narrow")
        qtbot.keyClick(window, Key.Key_O)
        wait(lambda: "raise A_E" in window.advice.text() and viewer.main.caption.text().startswith("A_E 0.05"))
        assert viewer.side.caption.text().startswith("A_E 0.25") and panel.presets.currentText() == "narrow"
        qtbot.keyClick(window, Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
        wait(lambda: core.link.status.wanted == Schedule() and panel.presets.currentText() == "The paper's")

        qtbot.keyClick(window, Key.Key_M)
        wait(lambda: core.link.status.schedule.period < 1 and window.openings.table.item(3, 0))
        wait(lambda: (closure := window.openings.table.item(0, 7)) and closure.text().endswith(" dB"))
        assert viewer.side.view == "magnifier" and core.settings.schedule == Schedule()
        assert ", " in window.status_line.figures["disk"].text()
        qtbot.keyClick(window, Key.Key_R)
        wait(lambda: core.link.take)
        assert Source(core.link.take.folder).take.schedule == Schedule()

        window.close()
        assert window.isVisible() and "being recorded" in window.findChild(QMessageBox).text()
        window.findChild(QMessageBox).buttons()[0].click()
        assert not window.isVisible()


def test_the_drift_dialog_refuses_a_scene_and_takes_a_board(open_window, wait):
    with open_window(width=96, height=64) as window:
        wait(window.schedule_panel.calibrate.isEnabled)
        trigger(window, "Calibrate the drift")
        dialog = window.findChild(DriftDialog)
        dialog.start.click()
        wait(lambda: "not uniform" in dialog.message.text())
        assert not dialog.use.isEnabled()
        dialog.board.click()
        wait(lambda: window.core.snapshot.keyframe is not None and dialog.start.isEnabled())
        dialog.start.click()
        wait(dialog.use.isEnabled)
        dialog.use.click()
        wait(lambda: window.core.link.calibrations)
        assert window.core.choice.simulation.scene == "demo" and window.core.settings.schedule == Schedule()


def test_a_dialog_offers_a_result_that_comes_after_the_bar_is_full(open_window, wait):
    with open_window(width=96, height=64) as window:
        wait(window.schedule_panel.calibrate.isEnabled)
        window.core.scheduling.run_controller = lambda _: None  # This test is the controller's thread.
        trigger(window, "Calibrate the drift")
        dialog = window.findChild(DriftDialog)
        dialog.start.click()
        dialog.controller.share = 1.0
        wait(lambda: dialog.findChild(QProgressBar).value() == 100)
        dialog.controller.calibration = DriftCalibration.load(FORMAT_1 / "take/drift.json")
        dialog.controller.finish()
        wait(dialog.use.isEnabled)


def test_the_tune_dialog_applies_its_recommendation(open_window, wait, monkeypatch, tmp_path):
    monkeypatch.setattr("capture_app.tuning.sweep.APERTURES", (0.06, 0.3))
    monkeypatch.setattr("capture_app.tuning.sweep.SPEEDS", (1.0,))
    with open_window(
        settings=Settings(recordings=tmp_path / "takes", limits=AdaptiveLimits(period=(0.9, 0.9))), width=96, height=64
    ) as window:
        wait(window.schedule_panel.tune.isEnabled)
        trigger(window, "Tune")
        dialog = window.findChild(TuneDialog)
        dialog.start.click()
        wait(lambda: not window.record_panel.button.isEnabled())
        wait(dialog.use.isEnabled)
        period = 0.9 if dialog.controller.holds.closures else Schedule.period  # A loaded preview may lose all three.
        dialog.use.click()
        wait(lambda: window.core.link.status.wanted == Schedule(0.3, period=period))


def test_the_library_recovers_exports_cancels_and_replays(open_window, qtbot, wait, take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "takes/cut")
    Source(copy).take.model_copy(update={"verdict": None}).save(copy / "take.json")
    with open_window(take) as window:
        library, core = window.library, window.core
        qtbot.keyClick(window, Key.Key_L)
        wait(lambda: library.selected and library.selected[0].take.verdict)
        qtbot.keyClick(window, Key.Key_K)
        wait(lambda: library.selected[0].labels.choice == "keep")
        library.make_selected(tmp_path)
        library.jobs.add("A long job", "reconstruct", copy, "--out", tmp_path / "cancelled/x.mp4", "--fps", "10000")
        wait(lambda: "A long job" in library.jobs.message.text())
        assert (tmp_path / "cut.mp4").exists()
        wait(lambda: library.jobs.bar.value() > 0)
        library.jobs.cancel_button.click()
        wait(lambda: "cancelled" in library.jobs.message.text())
        library.product.setCurrentText("AMED data set")
        library.make_all(tmp_path)
        wait(lambda: "Wrote 1 of 1" in library.jobs.message.text())
        assert (tmp_path / "takes_amed/cut/sequence_1").is_dir() and not list(tmp_path.glob("cancelled/*"))

        library.replay.click()
        wait(lambda: core.replaying == copy and core.replay and core.replay.ended)
        qtbot.keyClick(window, Key.Key_PageUp)
        qtbot.keyClick(window, Key.Key_PageUp)
        wait(lambda: 0 < core.snapshot.t_us - core.replay.index.cycles[1].motion_t_us < 50_000)
        core.replay.set_speed(0.1)
        wait(lambda: 0 <= core.replay.position_us - core.snapshot.t_us < 3400)


def test_exposure_and_the_theme_change_only_the_screen(open_window, wait, take):
    with open_window(take) as window:
        wait(lambda: window.core.replay and window.core.replay.ended and on_screen(window.viewer.main).std() > 20)
        picture, usual = window.core.snapshot.live.copy(), on_screen(window.viewer.main).mean()
        window.viewer.exposure.setValue(6)
        wait(lambda: on_screen(window.viewer.main).mean() > usual + 30)
        assert (window.core.snapshot.live == picture).all()
        trigger(window, "theme")
        light = open_window.shell.window
        wait(lambda: on_screen(light.viewer.main).mean() == pytest.approx(usual, abs=8))
        assert light.palette().window().color().lightness() > 200 and light.minimumSizeHint().width() < 1300
        assert light.minimumSizeHint().height() < 680


def choose_file(window, title, path):
    next(action for action in window.findChildren(QAction) if title in action.text()).trigger()
    dialog = window.findChildren(QFileDialog)[-1]
    filters = " ".join(dialog.nameFilters())
    dialog.fileSelected.emit(str(path))
    dialog.reject()
    return filters


def test_the_window_shows_how_a_shot_list_was_read(open_window, wait, tmp_path):
    (path := tmp_path / "shots.csv").write_text("Scene,Num takes,Repeats\nyard,3,2\n")
    with open_window() as window:
        assert "*.xlsx" in choose_file(window, "Open a &shot list", path)
        assert window.findChild(QPlainTextEdit).toPlainText() == "yard: takes 3"
        wait(lambda: "Not read: column 'Repeats'" in window.record_panel.unread.text())


def test_a_file_whose_unit_is_in_doubt_reopens_with_one(open_window, wait, tmp_path):
    rng = np.random.default_rng(0)
    t = np.sort(rng.integers(0, 900_000_000, 3000))
    np.savez(path := tmp_path / "a.npz", t=t, x=t % 64, y=t % 47, p=t % 2)
    with open_window() as window:
        filters = choose_file(window, "&Open a file", path)
        assert all(f"*{suffix}" in filters for suffix in SUFFIXES)
        wait(lambda: window.core.preview.failed)
        next(action for action in window.findChildren(QAction) if action.text() == "Nanoseconds").trigger()
        wait(lambda: window.core.replay and window.core.replay.index.last_t_us == round(t[-1] / 1000))


def test_a_recording_reopens_with_another_gamma_and_keeps_its_other_options(open_window, wait):
    with open_window(Source(RELEASED / "sequence", keyframe_every=2)) as window:
        trigger(window, "Linear, 1")
        wait(lambda: window.core.replay and window.core.replay.source.dataset.gamma == 1)
        assert window.core.replay.source.keyframe_every == 2
