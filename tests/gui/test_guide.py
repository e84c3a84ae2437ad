import pytest
from PySide6.QtCore import QPoint, Qt

from capture_app.core.setup_steps import StepState, needs_setup
from capture_app.gui.setup.guide import SetupGuide
from capture_app.gui.setup.measurement_dialogs import AutofocusDialog
from capture_app.schema.settings import RigConfig
from capture_app.storage.source import Source
from drivers.sim.motor import IN_FOCUS

SMALL = {"width": 96, "height": 64}


def run_step(guide, qtbot):
    qtbot.waitUntil(guide.start.isEnabled, timeout=120_000)
    guide.start.click()
    qtbot.waitUntil(guide.next.isEnabled, timeout=400_000)
    return guide.step


def test_the_guide_leads_from_a_blurred_uncalibrated_rig_to_a_good_take(open_window, qtbot, wait, monkeypatch):
    monkeypatch.setattr("capture_app.tuning.sweep.APERTURES", (0.06, 0.3))
    monkeypatch.setattr("capture_app.tuning.sweep.SPEEDS", (1.0,))
    with open_window(**SMALL, uncalibrated=True, focus=800, pace=0.2) as window:
        wait(lambda: window.findChild(SetupGuide))
        guide, core = window.findChild(SetupGuide), window.core
        assert "✓ rig" in run_step(guide, qtbot).message  # The other findings depend on the computer.
        for _ in guide.steps[1:]:
            guide.next.click()
            step = run_step(guide, qtbot)
            assert step.state is StepState.DONE, step.message
        source = Source(core.link.status.takes[-1].folder)
        take = source.take
        assert str(take.verdict) == "Good." and take.simulation.scene == "demo" and take.lens.travel.calibrated
        assert take.lens.axes["focus"].position == pytest.approx(IN_FOCUS, abs=150)
        assert source.calibration.conditions.aperture == take.schedule.aperture == 0.3


def test_steps_can_be_skipped_stopped_and_repeated_and_the_guide_comes_once(open_window, qtbot, wait):
    with open_window(**SMALL, uncalibrated=True) as window:
        wait(lambda: window.findChild(SetupGuide))
        guide, core = window.findChild(SetupGuide), window.core
        for _ in range(3):
            guide.skip.click()
        wait(lambda: guide.start.isEnabled() and guide.picture.picture is not None)
        middle = guide.picture.rect().center()
        qtbot.mousePress(guide.picture, Qt.MouseButton.LeftButton, pos=middle)
        qtbot.mouseMove(guide.picture, middle + QPoint(2000, 2000))
        qtbot.mouseRelease(guide.picture, Qt.MouseButton.LeftButton, pos=middle + QPoint(2000, 2000))
        guide.start.click()
        focus = guide.step
        assert (focus.region.x, focus.region.width) == pytest.approx((48, 48), abs=1)
        wait(lambda: focus.share)
        guide.skip.click()
        wait(lambda: core.link.status.lens.axes["focus"].position == IN_FOCUS and not core.scheduling.occupied)
        guide.overview.setCurrentRow(2)
        assert "hot pixel" in run_step(guide, qtbot).message and guide.start.text() == "Repeat"
        guide.reject()
        assert not needs_setup(core)


def test_the_autofocus_dialog_focuses_and_goes_on_showing_the_picture(open_window, wait):
    with open_window(**SMALL, focus=800, pace=0.2) as window:
        wait(lambda: window.core.scheduling.can_control and window.lens_panel.autofocus.isEnabled())
        window.lens_panel.autofocus.click()
        dialog = window.findChild(AutofocusDialog)
        wait(lambda: dialog.start.isEnabled() and dialog.shown is not None)
        dialog.start.click()
        wait(lambda: dialog.controller.share > 0.5)
        wait(dialog.use.isEnabled)
        assert dialog.controller.position == pytest.approx(IN_FOCUS, abs=150)
        shown = dialog.shown
        wait(lambda: dialog.shown is not shown)
        dialog.use.click()


def test_a_rig_that_does_not_open_gets_the_checks(open_window, qtbot, wait):
    with open_window(choice=RigConfig("sim", "grbl")) as window:
        wait(lambda: window.core.link.fault)
        window.open_guide()
        step = run_step(window.findChild(SetupGuide), qtbot)
        assert step.state is StepState.FAILED and "✗ rig" in step.message and "port" in step.message
