"""The menus and the keyboard."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from capture_app.acquisition.engine import CaptureEngine
from capture_app.gui.review_menu import build_review_menu
from capture_app.gui.shoot.pane import VIEWS
from capture_app.gui.widgets.dialogs import ask_path, ask_rig, show_shot_list
from capture_app.gui.widgets.fields import add_action
from capture_app.gui.window import MainWindow
from capture_app.schema.take import EVENTS, METADATA
from drivers.datasets.base import ENCODED, LINEAR
from drivers.datasets.readers import FORMATS, SUFFIXES
from drivers.datasets.time_units import UNIT_NAMES

_SIZES = ((320, 180), (640, 360), (1280, 720))


def _recording_filters() -> str:
    kinds = {"Recordings": SUFFIXES} | {kind.name: kind.suffixes for kind in FORMATS if kind.suffixes}
    return ";;".join([*(f"{name} (*{' *'.join(suffixes)})" for name, suffixes in kinds.items()), "All (*)"])


def build_menus(window: MainWindow) -> None:
    core = window.core

    def ask(title: str, then: Callable[[Path], object], kinds: str | None = None) -> None:
        ask_path(window, title, then, kinds, core.folder)

    def open_file(path: Path) -> None:
        in_take = path.name in (EVENTS, METADATA) and path.with_name(METADATA).exists()
        core.show_recording(path.parent if in_take else path)

    def open_shot_list(path: Path) -> None:
        core.shot_progress.open_list(path)
        if core.shot_progress.shot_list and not core.shot_progress.problem:
            show_shot_list(window, core.shot_progress.shot_list)

    def simulate(**changes: object) -> None:
        simulation = replace(core.choice.simulation, **changes)  # type: ignore[arg-type]
        core.show_rig(replace(core.choice, camera="sim", lens=None, simulation=simulation))

    menu = window.menuBar().addMenu("&File")
    add_action(
        menu,
        "Open a &take or a data set's folder…",
        lambda: ask("Open a take or a data set's folder", core.show_recording),
        "Ctrl+T",
    )
    add_action(
        menu,
        "&Open a file…",
        lambda: ask("Open a recording", open_file, _recording_filters()),
        "Ctrl+O",
    )
    units = menu.addMenu("Reopen with its times i&n")
    for unit, name in UNIT_NAMES.items():
        add_action(units, name.capitalize(), partial(core.reopen_recording, time_unit=unit))
    gammas = menu.addMenu("Reopen with its frames' &gamma")
    for gamma, name in ((None, "As the file has it"), (LINEAR, "Linear, 1"), (ENCODED, "Encoded, 2.2")):
        add_action(gammas, name, partial(core.reopen_recording, gamma=gamma))
    add_action(menu, "Record &into…", lambda: ask("Folder for new takes", core.record_into))
    add_action(
        menu,
        "Open a &shot list…",
        lambda: ask("Open a shot list", open_shot_list, "Shot lists (*.xlsx *.csv *.tsv *.txt)"),
    )
    add_action(menu, "&Close the shot list", lambda: core.shot_progress.open_list(None))
    add_action(menu, "&Library, or back", window.toggle_library, "L")
    add_action(menu, "Publish a &data set…", window.ask_to_publish)
    add_action(menu, "&Quit", window.close, "Ctrl+Q")

    menu = window.menuBar().addMenu("&Edit")
    undo, redo = (
        add_action(menu, "&Undo", window.undo, "Ctrl+Z"),
        add_action(menu, "&Redo", window.redo, "Ctrl+Shift+Z"),
    )

    def name_actions() -> None:
        for action, verb, actions in ((undo, "&Undo", core.history.done), (redo, "&Redo", core.history.undone)):
            action.setText(f"{verb} {actions[-1].name.replace('&', '&&')}" if actions else verb)

    menu.aboutToShow.connect(name_actions)
    menu.addSeparator()
    add_action(menu, "&Find takes", window.find_takes, "Ctrl+F")
    add_action(menu, "Move to the &trash…", window.ask_to_trash, "Del")

    menu = window.menuBar().addMenu("&Capture")
    add_action(menu, "&Record or stop", window.toggle_recording, "R")
    add_action(menu, "&Keep the take", partial(window.choose, "keep"), "K")
    add_action(menu, "Re&ject the take", partial(window.choose, "reject"), "X")
    add_action(menu, "&Next shot", partial(core.shot_progress.skip, 1), "N")
    add_action(menu, "&Previous shot", partial(core.shot_progress.skip, -1), "B")
    menu.addSeparator()
    add_action(menu, "Test &opening", lambda: core.send(CaptureEngine.open_soon), "O")
    add_action(menu, "P&in the keyframe, and compare", window.viewer.pin, "P")
    add_action(menu, "&Tune…", window.schedule_panel.tune.click, "T")
    add_action(menu, "&Focus mode; in a take, set a marker", window.mark_or_focus, "M")
    menu.addSeparator()
    add_action(menu, "Go &live, or reconnect", core.show_rig, "Ctrl+L")

    rig = window.menuBar().addMenu("&Rig")
    add_action(rig, "&Guided set-up…", window.open_guide)
    add_action(rig, "&Choose the camera and lens…", lambda: ask_rig(window, core.choice, core.show_rig))
    add_action(rig, "Calibrate the &iris (aim at a lit, still scene)", partial(core.show_rig, calibrate_first="iris"))
    add_action(rig, "Calibrate the &drift…", window.schedule_panel.calibrate.click)
    add_action(rig, "&Autofocus…", window.lens_panel.autofocus.click)
    add_action(rig, "Find &hot pixels", partial(core.show_rig, calibrate_first="hot-pixels"))
    if earlier := core.settings.unassigned_camera_settings:
        add_action(rig, "Give this camera the &settings from version 0.1", partial(core.configure_camera, earlier))

    menu = window.menuBar().addMenu("&View")
    for number, (view, title) in enumerate(VIEWS.items(), 1):
        add_action(menu, title, partial(window.viewer.main.choose, view), str(number))
    add_action(menu, "&Side by side", window.viewer.side_by_side.toggle, "S")
    add_action(menu, "&Fit", window.viewer.main.fit, "F")
    add_action(menu, "Light or dark &theme", window.restyle_requested.emit, "Ctrl+D")
    menu.addSeparator()
    add_action(menu, "&Pause or play", window.playback.toggle, "Space")
    add_action(menu, "&Back one second", partial(window.playback.step, -1), "Left")
    add_action(menu, "F&orward one second", partial(window.playback.step, 1), "Right")
    add_action(menu, "Previous c&ycle", partial(window.playback.skip, False), "PgUp")
    add_action(menu, "&Next cycle", partial(window.playback.skip, True), "PgDown")

    build_review_menu(window)

    menu = window.menuBar().addMenu("&Simulator")
    for scene, title in (("demo", "&Demo scene"), ("white", "&White board"), ("dark", "Dar&kness")):
        add_action(menu, title, partial(simulate, scene=scene))
    add_action(
        menu, "&Picture or video…", lambda: ask("Choose a scene", lambda path: simulate(scene=str(path)), "All (*)")
    )
    menu.addSeparator()
    for light, title in ((1 / 16, "Di&m light"), (1, "&Usual light"), (8, "&Bright light")):
        add_action(menu, title, partial(simulate, light=light))
    menu.addSeparator()
    for width, height in _SIZES:
        add_action(menu, f"{width}×{height}", partial(simulate, width=width, height=height))
    window.idle_menus += [rig, menu]
