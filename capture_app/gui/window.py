"""The main window: lays the parts out and refreshes them from the desk."""

import time
from functools import partial

from PySide6.QtCore import QByteArray, Qt, QTimer
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QLabel, QMainWindow, QTabWidget, QVBoxLayout, QWidget

from capture_app.gui.banner import Banner
from capture_app.gui.camera_panel import CameraPanel
from capture_app.gui.lens_panel import LensPanel
from capture_app.gui.menus import build_menus
from capture_app.gui.pane import Pane
from capture_app.gui.record_panel import RecordPanel
from capture_app.gui.schedule_panel import SchedulePanel
from capture_app.gui.status_line import StatusLine
from capture_app.gui.timeline import Timeline
from capture_app.gui.transport import Transport
from capture_app.preview.desk import Desk

_PICTURE_MS = 8
_PANEL_SECONDS = 0.1


class Window(QMainWindow):
    def __init__(self, desk: Desk, notice: str = "") -> None:
        super().__init__()
        self.setWindowTitle("AE2VID Capture")
        self.desk, settings = desk, desk.settings
        self.banner = Banner(desk)
        self.main, self.side = Pane(settings.main_view), Pane(settings.side_view or "events")
        self.side.box.setXLink(self.main.box)
        self.side.box.setYLink(self.main.box)
        self.side_by_side = QCheckBox("Side by side (S)")
        self.side_by_side.setChecked(settings.side_view is not None)
        self.side_by_side.toggled.connect(self.side.setVisible)
        self.timeline, self.transport, self.status_line = Timeline(), Transport(), StatusLine()
        self.record_panel, self.schedule_panel = RecordPanel(settings.cycles), SchedulePanel(settings.schedule)
        self.camera_panel, self.lens_panel = CameraPanel(), LensPanel()
        self._lay_out()
        self._idle_menus = build_menus(self)

        for pane in (self.main, self.side):
            pane.full_requested.connect(desk.request_full_result)
        self.record_panel.refuse(notice)
        self.record_panel.pressed.connect(self.toggle_recording)
        self.record_panel.replay_requested.connect(desk.show_recording)
        self.schedule_panel.changed.connect(desk.change_schedule)
        self.schedule_panel.cycling_requested.connect(partial(desk.send, "set_cycling"))
        self.camera_panel.changed.connect(desk.configure_camera)
        self.lens_panel.axis_moved.connect(partial(desk.send, "move_axis"))
        self.lens_panel.backlash_set.connect(partial(desk.send, "set_backlash"))

        self._shown_us = 0
        self._panels_due = 0.0
        self._timer = QTimer(self, interval=_PICTURE_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self.main.setFocus()
        self.resize(1280, 740)
        self.restoreGeometry(QByteArray.fromBase64(settings.geometry.encode()))
        self._refresh()

    def toggle_recording(self) -> None:
        if not self.record_panel.button.isEnabled():
            return
        self.schedule_panel.commit()
        self.record_panel.cycles.interpretText()
        self.record_panel.refuse("")
        self.desk.send("record_or_stop", self.desk.folder, round(self.record_panel.cycles.value()) or None)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._timer.stop()
        settings = self.desk.settings
        settings.cycles = round(self.record_panel.cycles.value())
        settings.main_view = self.main.view
        settings.side_view = self.side.view if self.side_by_side.isChecked() else None
        settings.geometry = self.saveGeometry().toBase64().toStdString()
        super().closeEvent(event)

    def _lay_out(self) -> None:
        def stack(kind: type[QHBoxLayout | QVBoxLayout], *parts: QWidget, grow: tuple[QWidget, ...]) -> QWidget:
            holder = QWidget()
            layout = kind(holder)
            layout.setContentsMargins(0, 0, 0, 0)
            for part in parts:
                layout.addWidget(part, stretch=part in grow)
            return holder

        legend, tabs = QLabel(Timeline.legend()), QTabWidget()
        for title, panel in (("Iris", self.schedule_panel), ("Camera", self.camera_panel), ("Lens", self.lens_panel)):
            tabs.addTab(panel, title)
        tabs.setDocumentMode(True)
        pictures = stack(QHBoxLayout, self.main, self.side, grow=(self.main, self.side))
        below = stack(QHBoxLayout, legend, self.side_by_side, grow=(legend,))
        left = stack(QVBoxLayout, pictures, self.transport, below, self.timeline, grow=(pictures,))
        right = stack(QVBoxLayout, self.record_panel, tabs, grow=(tabs,))
        right.setFixedWidth(260)
        body = stack(QHBoxLayout, left, right, grow=(left,))
        whole = stack(QVBoxLayout, self.banner, body, grow=(body,))
        whole.setContentsMargins(8, 4, 8, 0)
        self.setCentralWidget(whole)
        self.setStatusBar(self.status_line)
        self.side.setVisible(self.side_by_side.isChecked())

    def _refresh(self) -> None:
        desk = self.desk
        desk.poll()
        snapshot = desk.snapshot
        for pane in (self.main, self.side):
            if not pane.isHidden():
                pane.refresh(snapshot, desk.preview.last_cycle if desk.preview else None)
        if snapshot.t_us != self._shown_us:
            self._shown_us = snapshot.t_us
            self.status_line.frame_drawn()
        if time.monotonic() >= self._panels_due:
            self._panels_due = time.monotonic() + _PANEL_SECONDS
            self._refresh_panels()

    def _refresh_panels(self) -> None:
        desk, link, snapshot = self.desk, self.desk.link, self.desk.snapshot
        status = link.status if link and not link.lost else None
        while link and link.refusals:
            self.record_panel.refuse(link.refusals.popleft())
        latest = link.status.takes[-1] if link and link.status and link.status.takes else None
        self.record_panel.refresh(bool(status and not status.fault), latest, bool(link and link.lost))
        self.schedule_panel.refresh(status, link.calibration if link else None, bool(link and link.take))
        self.camera_panel.refresh(status, bool(link and link.busy))
        self.lens_panel.refresh(status, bool(link and link.take))
        for menu in self._idle_menus:
            menu.setEnabled(not (link and link.busy))
        self.transport.refresh(desk.replay)
        pixels = 0 if snapshot.events is None else snapshot.events.size
        self.timeline.refresh(snapshot, pixels, desk.iris, desk.replay.seconds if desk.replay else None)
        backlog_us = status.backlog_us if status and not desk.replaying else 0
        self.status_line.refresh(snapshot, pixels, backlog_us, link.free_bytes if link else None)
        self.banner.refresh()
