"""The keys of the review page. While it is shown, they displace any others that are the same."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtGui import QAction

from capture_app.core.review.outline import FPS
from capture_app.core.review.player import Player
from capture_app.gui.review.review_page import BESIDE
from capture_app.gui.widgets.fields import add_action
from capture_app.gui.window import MainWindow

_FOR_THE_RIG = ("N", "B", "O", "P", "T", "M", "S", "5", "6")  # A slip on another page must not move the iris.


def build_review_menu(window: MainWindow) -> None:
    page, session = window.review, window.core.review
    others: Iterable[QAction] = window.menuBar().findChildren(QAction)
    menu = window.menuBar().addMenu("Revie&w")
    add_action(menu, "&Review the take, or back", window.toggle_review, "V")
    own: list[QAction] = []
    groups: tuple[list[tuple[str, Callable[[], object], str]], ...] = (
        [
            ("&Next take", partial(page.move_on, 1), "Down"),
            ("&Previous take", partial(page.move_on, -1), "Up"),
        ],
        [
            ("Pause or play", partial(page.act, Player.toggle), "Space"),
            ("One frame back", partial(page.step, -1), "Left"),
            ("One frame on", partial(page.step, 1), "Right"),
            ("One second back", partial(page.step, -FPS), "Shift+Left"),
            ("One second on", partial(page.step, FPS), "Shift+Right"),
            ("Previous cycle", partial(page.skip, -1), "PgUp"),
            ("Next cycle", partial(page.skip, 1), "PgDown"),
            ("To the start", partial(page.act, lambda player: player.seek(0)), "Home"),
            ("&Loop the cycle", page.toggle_loop, "C"),
        ],
        [
            ("&Keep the cycle", partial(session.choose_cycle, "keep"), "Shift+K"),
            ("Re&ject the cycle", partial(session.choose_cycle, "reject"), "Shift+X"),
            ("Trim: &start the cycle here", partial(session.trim, "start_us"), "I"),
            ("Trim: &end the cycle here", partial(session.trim, "end_us"), "O"),
            ("&Clear the trim", session.clear_trim, "U"),
        ],
        [
            ("Set or remove a &marker", session.toggle_marker, "M"),
            ("Previous marker", partial(session.go_to_marker, False), "["),
            ("Next marker", partial(session.go_to_marker, True), "]"),
        ],
        [
            *(
                (title, partial(page.beside.setCurrentIndex, place), str(place + 1))
                for place, title in enumerate(BESIDE)
            ),
            ("&Fit", page.result.fit, "F"),
        ],
    )
    for group in groups:
        menu.addSeparator()
        own += [add_action(menu, title, act, key) for title, act, key in group]
    keys = {action.shortcut().toString() for action in own}

    def follow_page() -> None:
        shown = window.pages.currentWidget()
        for action in own:
            action.setEnabled(shown is page)
        for action in others:
            if (key := action.shortcut().toString()) in keys or key in _FOR_THE_RIG:
                action.setEnabled(shown is window.shoot_page)

    window.pages.currentChanged.connect(follow_page)
    follow_page()
