"""From the take to the choice of its cycles, in the real window."""

import os
import shutil
import wave

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QComboBox, QMessageBox

from capture_app.gui.widgets import sounds
from capture_app.schema.labels import Labels
from capture_app.schema.schedule import Schedule
from capture_app.schema.settings import Settings
from capture_app.storage.library import relabel
from capture_app.storage.source import Source
from tests.screen import on_screen, type_into

Key, CTRL, SHIFT = Qt.Key, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
SMALL = {"width": 96, "height": 64}


def test_the_wheel_changes_no_control(open_window, wait):
    with open_window(**SMALL) as window:
        wait(window.camera_panel.isEnabled)
        for control in (*window.findChildren(QAbstractSpinBox), *window.findChildren(QComboBox)):
            read = control.currentText if isinstance(control, QComboBox) else control.text
            before, nowhere = read(), QPointF(5, 5)
            for turn in (120, -120):
                rest = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
                QApplication.sendEvent(
                    control, event := QWheelEvent(nowhere, nowhere, QPoint(), QPoint(0, turn), *rest)
                )
                assert read() == before and not event.isAccepted()
        assert not window.core.history.done


def test_undo_takes_back_a_slip_of_x_and_not_the_shot_list_that_it_moved(open_window, qtbot, wait, tmp_path):
    (path := tmp_path / "shots.csv").write_text("scene,cycles,period\nyard,1,0.6\ngate,1,0.7\n")
    with open_window(settings=Settings(recordings=tmp_path / "takes", shot_list=path), **SMALL) as window:
        core, panel = window.core, window.record_panel
        wait(lambda: panel.scene.text() == "yard" and panel.button.isEnabled())
        qtbot.keyClick(window, Key.Key_R)
        wait(lambda: panel.scene.text() == "gate" and window.report.take)
        window.camera_panel.biases["bias_diff_on"].setValue(20)
        window.schedule_panel.fields["aperture"].setValue(0.3)
        qtbot.keyClick(window, Key.Key_X)
        wait(lambda: panel.scene.text() == "yard")
        qtbot.keyClick(window, Key.Key_Z, CTRL)
        assert window.status_line.currentMessage() == "Undone: rejecting yard_001."
        wait(lambda: panel.scene.text() == "gate" and core.link.status.wanted == Schedule(0.3, period=0.7))
        qtbot.keyClick(window, Key.Key_Z, CTRL)
        assert window.status_line.currentMessage() == "Undone: changing A_E from 0.25 to 0.3."
        qtbot.keyClick(window, Key.Key_Z, CTRL)
        wait(lambda: not core.link.status.camera.settings.biases.get("bias_diff_on"))


def test_a_note_typed_in_a_take_is_its_note_and_stops_nothing(open_window, qtbot, wait, tmp_path, monkeypatch):
    monkeypatch.setattr("capture_app.gui.widgets.sounds.play", (heard := []).append)
    settings = Settings(recordings=tmp_path / "takes", schedule=Schedule(period=0.9), start_delay=1, sounds=True)
    with open_window(settings=settings, **SMALL) as window:
        core, notes, display = window.core, window.record_panel.notes, window.take_display
        wait(window.record_panel.button.isEnabled)
        qtbot.keyClick(window, Key.Key_R)
        assert core.recording.countdown and not core.link.take
        wait(lambda: display.isVisible() and display.tiles[-1].large.startswith("✓ Cycle"))
        folder = core.link.take.folder
        qtbot.keyClick(window, Key.Key_M)
        qtbot.mouseClick(notes, Qt.MouseButton.LeftButton)
        for letter in "rex mark":
            qtbot.keyClick(QApplication.focusWidget(), letter)
        window.schedule_panel.fields["aperture"].setValue(0.05)
        wait(lambda: "is bad" in display.tiles[-1].large)
        assert "stayed dark" in display.tiles[-1].small and not core.link.take.stopping and "bad" in heard
        window.record_panel.button.click()
        wait(lambda: display.tiles[-1].large == "✗ Reshoot")
        qtbot.keyClicks(QApplication.focusWidget(), "s too")  # The note outlasts its take.
        qtbot.keyClick(notes, Key.Key_Return)
        wait(lambda: notes.text() == "")
    labels, verdict = Labels.of(folder), Source(folder).take.verdict
    assert labels.notes == "rex marks too" and settings.labels.notes == "" and "start" in heard
    assert len(labels.markers) == 1 and verdict.cycles[0].end_us < labels.markers[0].t_us < verdict.cycles[-1].end_us


def test_a_sound_is_a_file_for_the_systems_player_or_else_its_bell(qapp, monkeypatch):
    played, rung = [], []
    monkeypatch.setattr(QApplication, "beep", lambda: rung.append(True))
    monkeypatch.setattr("playsound3.playsound", lambda path, block: played.append((path, block)))
    sounds.play("bad")
    with wave.open(str(played[0][0])) as file:
        assert np.ptp(np.frombuffer(file.readframes(5000), "<i2").astype(int)) > 30_000
    assert not played[0][1] and not rung
    monkeypatch.setattr("playsound3.playsound", lambda path, block: path.with_name("no player").stat())
    sounds.play("tick")
    assert rung


def test_takes_are_found_tagged_reviewed_and_trashed_from_the_keyboard(
    open_window, qtbot, wait, take, tmp_path, monkeypatch
):
    monkeypatch.setattr("capture_app.core.trash.send2trash", lambda take: take.rename(tmp_path / take.name))
    for name in ("yard_1", "yard_2", "gate_1"):
        relabel(shutil.copytree(take, tmp_path / "takes" / name), scene=name[:4])

    def press(key, modifier=Qt.KeyboardModifier.NoModifier, times=1):
        for _ in range(times):
            qtbot.keyClick(QApplication.focusWidget(), key, modifier)

    with open_window(take) as window:
        core, library, page, session = window.core, window.library, window.review, window.core.review
        press(Key.Key_F, CTRL)
        wait(lambda: len(library.table.takes) == 3)
        qtbot.keyClicks(QApplication.focusWidget(), "yard\r")
        press(Key.Key_A, CTRL)
        type_into(qtbot, library.fields.tags, "dusk\r")
        press(Key.Key_Return)
        wait(lambda: session.player and len(session.player.rendered) == len(session.player.times))
        first, player = session.take, session.player
        press(Key.Key_Left)
        press(Key.Key_Home)
        press(Key.Key_Right, times=3)
        assert player.frame == 3 and on_screen(page.result).std() > 20
        press(Key.Key_I)
        press(Key.Key_Right, times=5)
        press(Key.Key_O)
        press(Key.Key_M)
        press(Key.Key_2)
        wait(lambda: page.side.isVisible() and np.ptp(on_screen(page.side)))
        press(Key.Key_PageDown)
        press(Key.Key_X, SHIFT)
        press(Key.Key_K)
        wait(lambda: page.panel.cycle_title.text() == "Cycle 1: ✗ Rejected")
        press(Key.Key_BracketLeft)
        assert player.frame == 8
        qtbot.mouseClick(page.timeline, Qt.MouseButton.LeftButton, pos=QPoint(page.timeline.width() - 1, 40))
        assert player.frame >= len(player.times) - 2

        press(Key.Key_Down)
        second = session.take
        press(Key.Key_L)
        assert [entry.folder for entry in library.selected] == [second] != [first]
        press(Key.Key_Delete)
        next(one for one in window.findChild(QMessageBox).buttons() if "trash" in one.text()).click()
        wait(lambda: len(core.library.takes) == 2)
    labels, cycles = Labels.of(first), player.outline.cycles
    assert (labels.cycle(cycles[0]).start_us, labels.cycle(cycles[0]).end_us) == (player.times[3], player.times[8] + 1)
    assert [labels.keeps(cycle) for cycle in cycles] == [True, False] and labels.tags == ("dusk",)
    assert Labels.of(tmp_path / second.name).tags == ("dusk",) and not Labels.of(tmp_path / "takes/gate_1").tags


def test_a_replayed_take_from_outside_the_library_can_be_reviewed(open_window, qtbot, wait, take, tmp_path):
    with open_window(elsewhere := shutil.copytree(take, tmp_path / "elsewhere/take")) as window:
        qtbot.keyClick(window, Key.Key_V)
        assert window.core.review.take == elsewhere
        wait(lambda: window.core.review.player and window.core.review.player.picture("full") is not None)


def test_the_library_shows_a_take_that_is_cut_short_later(open_window, wait, take, tmp_path):
    copy = shutil.copytree(take, tmp_path / "takes/take")
    with open_window(take) as window:
        window.toggle_library()
        verdict = lambda: window.library.table.model().index(0, 6).data() or ""  # noqa: E731
        wait(lambda: verdict().startswith("Good"))
        os.truncate(copy / "events.raw", 100_000)
        wait(lambda: verdict().startswith("Damaged"))
