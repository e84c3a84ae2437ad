"""The main window: lays the parts out and refreshes them from the core."""

import time
from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QResizeEvent
from PySide6.QtWidgets import QLabel, QMainWindow, QMenu, QTabWidget, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.setup_steps import needs_setup
from capture_app.gui.review.jobs import JobQueue
from capture_app.gui.review.library import LibraryPage
from capture_app.gui.review.playback import PlaybackControls
from capture_app.gui.review.review_page import ReviewPage
from capture_app.gui.review.take_report import TakeReport
from capture_app.gui.setup.camera_panel import CameraPanel
from capture_app.gui.setup.guide import SetupGuide
from capture_app.gui.setup.lens_panel import LensPanel
from capture_app.gui.setup.measurement_dialogs import AutofocusDialog
from capture_app.gui.setup.schedule_panel import SchedulePanel
from capture_app.gui.shoot.banner import Banner
from capture_app.gui.shoot.openings_panel import OpeningsPanel, advice
from capture_app.gui.shoot.record_panel import RecordPanel
from capture_app.gui.shoot.status_line import StatusLine
from capture_app.gui.shoot.take_display import TakeDisplay
from capture_app.gui.shoot.timeline import Timeline
from capture_app.gui.shoot.viewer import Viewer
from capture_app.gui.widgets.dialogs import confirm
from capture_app.gui.widgets.fields import TextField, WheelGuard, column, row, scrolling
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import Choice
from capture_app.storage.library import is_take

_POLL_MS, _PLAYER_MS = 25, 3
_PANEL_SECONDS = 0.1
_VERDICT_SECONDS = 6  # For which it stays large.
_CHARTS_HEIGHT, _CHARTS_SHARE = 172, 0.22


def _tabs(**pages: QWidget) -> QTabWidget:
    tabs = QTabWidget(documentMode=True)
    for title, page in pages.items():
        tabs.addTab(page, title)
    return tabs


class MainWindow(QMainWindow):
    restyle_requested, _snapshot_made = Signal(), Signal()

    def __init__(self, core: CaptureCore, jobs: JobQueue, notice: str = "") -> None:
        super().__init__()
        self.setWindowTitle("AE2VID Capture")
        self.core = core
        self.banner, self.viewer, self.library = Banner(core), Viewer(core), LibraryPage(core, jobs)
        self.timeline, self.playback, self.status_line = Timeline(), PlaybackControls(), StatusLine()
        self.openings, self.advice = OpeningsPanel(), Text(wrap=True)
        self.record_panel, self.schedule_panel = RecordPanel(core), SchedulePanel(core)
        self.camera_panel, self.lens_panel, self.report = CameraPanel(), LensPanel(), TakeReport(core)
        self.review, self.take_display = ReviewPage(core), TakeDisplay(core)
        self._lay_out()
        WheelGuard(self)
        self.idle_menus: list[QMenu] = []  # Off limits during a take.

        self.report.refuse(notice or core.shot_progress.problem)
        self.record_panel.pressed.connect(self.toggle_recording)
        for panel in (self.report, self.library):
            panel.replay_requested.connect(self._replay)
            panel.review_requested.connect(self.toggle_review)
        self.review.moved.connect(self.library.table.select)
        self._page = self.shoot_page
        self.pages.currentChanged.connect(self._enter_page)
        self.camera_panel.changed.connect(core.configure_camera)
        self.lens_panel.axis_moved.connect(core.move_axis)
        self.lens_panel.autofocus.clicked.connect(lambda: AutofocusDialog(self, core).open())
        self.lens_panel.backlash_set.connect(core.set_backlash)

        self._shown_us = 0
        self._panels_due = 0.0
        self._chart_before: tuple[int, float] | None = None  # A take displaces it, until that time.
        self._sure = self._was_focusing = False
        self._timer = QTimer(self, interval=_POLL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self._snapshot_made.connect(self._refresh_pictures, Qt.ConnectionType.QueuedConnection)
        core.on_snapshot = self._snapshot_made.emit
        self.viewer.setFocus()
        self.pages.setCurrentWidget(self.review if core.review.watched else self.shoot_page)  # After a change of theme.
        self.resize(1340, 700)
        self.restoreGeometry(QByteArray.fromBase64(core.settings.geometry.encode()))
        self._refresh()

    def toggle_recording(self) -> None:
        if not self.record_panel.button.isEnabled():
            return
        self.schedule_panel.commit()
        self.record_panel.commit()
        self.report.refuse("")
        self.pages.setCurrentIndex(0)
        self.core.record_or_stop()

    def open_guide(self) -> None:
        if not self.findChild(SetupGuide):
            SetupGuide(self, self.core).open()

    def toggle_library(self) -> None:
        self.pages.setCurrentWidget(self.shoot_page if self.library.isVisible() else self.library)

    def toggle_review(self) -> None:
        self.pages.setCurrentWidget(self.shoot_page if self.review.isVisible() else self.review)

    def find_takes(self) -> None:
        self.pages.setCurrentWidget(self.library)
        self.library.filters.search.setFocus()
        self.library.filters.search.selectAll()

    def ask_to_publish(self) -> None:
        self.pages.setCurrentWidget(self.library)  # Its progress shows there.
        self.library.ask_to_publish()

    def ask_to_trash(self) -> None:
        if self.library.isVisible():
            self.library.ask_to_trash()

    def choose(self, choice: Choice) -> None:
        page = self.pages.currentWidget()
        (page if isinstance(page, LibraryPage | ReviewPage) else self.report).choose(choice)

    def mark_or_focus(self) -> None:
        if (link := self.core.link) and (take := link.take):
            self.core.recording.mark(link)
            self.status_line.announce(
                f"Markers in this take: {len(self.core.library.shown_labels(take.folder).markers)}."
            )
        else:
            self.schedule_panel.focus.click()

    def undo(self) -> None:
        self.status_line.announce(self.core.history.undo())

    def redo(self) -> None:
        self.status_line.announce(self.core.history.redo())

    def close_without_asking(self) -> None:
        self._sure = True
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        recording = bool(self.core.link and self.core.link.take)
        if not self._sure and (recording or self.library.jobs.busy):
            event.ignore()
            question = (
                "A take is being recorded. It would end with one more opening."
                if recording
                else "An export is under way."
            )
            confirm(self, question, "Stop and quit", "Go on", self.close_without_asking)
            return
        self._timer.stop()
        self.core.on_snapshot = lambda: None
        fields: Iterable[TextField] = self.findChildren(TextField)
        for field in fields:
            field.commit()
        settings = self.core.settings
        settings.main_view, settings.side_view = self.viewer.views
        settings.geometry = self.saveGeometry().toBase64().toStdString()
        super().closeEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.charts.setFixedHeight(max(_CHARTS_HEIGHT, round(_CHARTS_SHARE * self.height())))
        super().resizeEvent(event)

    def _enter_page(self) -> None:
        before, self._page = self._page, self.pages.currentWidget()
        self.core.review.watched = self._page is self.review
        self._timer.setInterval(_PLAYER_MS if self._page is self.review else _POLL_MS)
        if self._page is self.review:
            self._open_for_review(from_library=before is self.library)
        (self.viewer if self._page is self.shoot_page else self._page).setFocus()
        self._refresh_panels()

    def _open_for_review(self, from_library: bool) -> None:
        """The takes are gone through as the library lists them now, whatever is decided about them meanwhile."""
        self.library.refresh()
        selected = next((entry.folder for entry in self.library.selected), None)
        replayed = path if (path := self.core.replaying) and is_take(path) else None  # The library may not list it.
        take = selected if from_library else replayed or self.report.take or self.core.review.take or selected
        self.core.review.open(take, [entry.folder for entry in self.library.table.takes])
        if take:
            self.library.table.select(take)

    def _follow_take(self) -> None:
        """Shows the large display from a take's delay until a little after its verdict."""
        before, now = self._chart_before, time.monotonic()
        if self.core.shooting:
            self._chart_before = before[0] if before else self.charts.currentIndex(), now + _VERDICT_SECONDS
            if not before:
                self.charts.setCurrentWidget(self.take_display)
        elif before and now > before[1]:
            self._chart_before = None
            if self.take_display.isVisibleTo(self.charts):
                self.charts.setCurrentIndex(before[0])
        self.take_display.refresh()

    def _replay(self, take: Path) -> None:
        self.pages.setCurrentIndex(0)
        self.viewer.main.choose("live")
        self.core.show_recording(take)

    def _lay_out(self) -> None:
        self.charts = _tabs(Timeline=self.timeline, Openings=self.openings, Take=self.take_display)
        self.charts.setFixedHeight(_CHARTS_HEIGHT)
        self.charts.setCornerWidget(legend := QLabel(Timeline.legend()))
        self.charts.currentChanged.connect(lambda index: legend.setVisible(index == 0))
        below = row(self.advice, self.viewer.controls, grow=(self.advice,))
        left = column(self.viewer, self.playback, below, self.charts, grow=(self.viewer,))
        panels = _tabs(Iris=scrolling(self.schedule_panel), Camera=scrolling(self.camera_panel), Lens=self.lens_panel)
        right = column(self.record_panel, panels, self.report, grow=(panels,))
        right.setFixedWidth(290)
        left.setContentsMargins(6, 0, 0, 0)
        self.shoot_page = row(left, right, grow=(left,))
        self.pages = _tabs(**{"Shoot": self.shoot_page, "Library (L)": self.library, "Review (V)": self.review})
        self.pages.setTabPosition(QTabWidget.TabPosition.West)
        whole = column(self.banner, self.pages, grow=(self.pages,))
        whole.setContentsMargins(6, 4, 6, 0)
        self.setCentralWidget(whole)
        self.setStatusBar(self.status_line)

    def _refresh(self) -> None:
        self.core.poll()
        self._refresh_pictures()
        if self.review.isVisible():
            self.review.refresh_pictures()
        if time.monotonic() >= self._panels_due:
            self._panels_due = time.monotonic() + _PANEL_SECONDS
            self._refresh_panels()

    def _refresh_pictures(self) -> None:
        self.viewer.refresh(snapshot := self.core.snapshot)
        if snapshot.t_us != self._shown_us:
            self._shown_us = snapshot.t_us
            self.status_line.frame_drawn()

    def _refresh_panels(self) -> None:
        core, link, snapshot = self.core, self.core.link, self.core.snapshot
        status = link.status if link and not link.lost else None
        while link and link.refusals:
            self.report.refuse(link.refusals.popleft())
        if needs_setup(core):
            self.open_guide()
        self.record_panel.refresh()
        self.report.refresh()
        self.schedule_panel.refresh(status)
        self.camera_panel.refresh(status, bool(link and link.busy))
        self.lens_panel.refresh(status, bool(link and link.take))
        for menu in self.idle_menus:
            menu.setEnabled(not (link and link.busy))
        if core.scheduling.focusing and not self._was_focusing:
            self.charts.setCurrentWidget(self.openings)
        self._was_focusing = core.scheduling.focusing
        self.playback.refresh(core.replay)
        self.advice.show_text(*advice(snapshot))
        self.openings.refresh(core.openings)
        self.viewer.tell_viewports(snapshot.size)
        pixels = snapshot.size.pixels
        if self.timeline.isVisible():
            self.timeline.refresh(snapshot, pixels, core.iris, core.replay.seconds if core.replay else None)
        if self.library.isVisible():
            self.library.refresh()
        if self.review.isVisible():
            self.review.refresh()
        self._follow_take()
        if core.preview:  # The player's rendering needs the CPU more.
            core.preview.watched = bool(core.replaying) or not self.review.isVisible()
        backlog_us = status.backlog_us if status and not core.replaying else 0
        free_bytes, rate = link.free_bytes if link else None, status.bytes_per_second if status else 0
        self.status_line.refresh(snapshot, pixels, backlog_us, free_bytes, rate)
        self.banner.refresh()
