"""How long the window takes to show any frame of a rendered take, and to work a library of 2,000 takes.

python -m benchmarks.review TAKE
"""

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from capture_app.core.capture_core import CaptureCore
from capture_app.core.review.frame_cache import CacheWriter, cache_path
from capture_app.core.review.rendering import TakeRenderer
from capture_app.gui.launch import WindowHost
from capture_app.gui.window import MainWindow
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.bundle import DEFAULT_MODEL
from capture_app.schema.labels import LABELS, Labels
from capture_app.schema.settings import RigConfig, Settings
from capture_app.schema.take import EVENTS, METADATA, THUMBNAILS, Take
from capture_app.storage.source import Source

TAKES, SEEKS = 2000, 60

_times: dict[str, list[tuple[float, float]]] = defaultdict(list)


@contextmanager
def _timed(name: str) -> Iterator[None]:
    """Until the window has been painted."""
    wall, cpu = time.perf_counter(), time.thread_time()
    yield
    for _ in range(2):  # A graphics scene asks for its repaint through an event of its own.
        QApplication.processEvents()
    _times[name].append((time.perf_counter() - wall, time.thread_time() - cpu))


def _wait(condition: Callable[[], object]) -> None:
    while not condition():
        QApplication.processEvents()
        time.sleep(0.02)


def _fill(folder: Path, model: Path) -> None:
    take = Take.of(model)
    assert take.verdict is not None
    take.verdict.file_bytes = 0
    for number in range(TAKES):
        shutil.copytree(model / THUMBNAILS, (copy := folder / f"Scene{number % 40}_{number:04d}") / THUMBNAILS)
        (copy / EVENTS).touch()
        take.started += timedelta(minutes=7)
        labels = Labels(scene=f"Scene{number % 40}", tags=(f"tag{number % 9}",), notes=f"Note {number}")
        for name, content in ((METADATA, take), (LABELS, labels)):
            (copy / name).write_text(content.model_dump_json(), encoding="utf-8")


def _library(window: MainWindow) -> None:
    page, core = window.library, window.core
    with _timed("show the library"):
        window.toggle_library()
    for text in ("s", "scene1", "scene12 tag3", "note", ""):
        with _timed("search"):
            page.filters.search.setText(text)
    for column in range(7):
        with _timed("sort"):
            page.table.horizontalHeader().setSortIndicator(column, Qt.SortOrder.AscendingOrder)
        with _timed("keep one"):
            page.choose("keep")
    with _timed("select all"):
        page.table.selectAll()
    with _timed("tag all"):
        core.labels.retag([entry.folder for entry in page.selected], ["dusk"])
        page.refresh()
    started = time.perf_counter()
    core.library.flush()
    print(f"The tags were on the disk {time.perf_counter() - started:.1f} s later.")


def _player(window: MainWindow, take: Path) -> None:
    page, session = window.review, window.core.review
    started = time.process_time()
    with closing(CacheWriter(path := cache_path(take, DEFAULT_MODEL), 1 << 32)) as cache:
        TakeRenderer(Source(take), cache, load_method(), lambda: 0).run()
        frames = len(cache.rendered())
    print(
        f"Rendered {frames} frames in {time.process_time() - started:.1f} s of CPU: {path.stat().st_size / 1e6:.1f} MB."
    )
    window.pages.setCurrentWidget(page)
    session.open(take)
    _wait(lambda: session.player and len(session.player.rendered) == len(session.player.times))
    assert session.player is not None
    session.renderer.stop()
    page.beside.setCurrentIndex(1)
    for t_us in np.random.default_rng(0).choice(session.player.times, SEEKS):
        with _timed("any frame, beside its events"):
            page.timeline.sought.emit(int(t_us))


def main(take: Path) -> None:
    app = QApplication([])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AE2VID_CONFIG"] = scratch
        _fill(folder := Path(scratch, "takes"), take)
        wall, cpu = time.perf_counter(), time.process_time()
        with closing(CaptureCore(Settings(recordings=folder), RigConfig(), DEFAULT_MODEL)) as core:
            while not core.library.complete:
                time.sleep(0.02)
            print(
                f"Read {TAKES} takes in {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU."
            )
            with closing(WindowHost(app, core)) as host:
                _wait(host.window.isActiveWindow)
                _player(host.window, take)
                _library(host.window)
    for name, times in _times.items():
        (wall, cpu), (most_wall, most_cpu) = 1000 * np.median(times, axis=0), 1000 * np.max(times, axis=0)
        print(f"{name}: median {wall:.0f} ms, at most {most_wall:.0f}; of CPU {cpu:.0f} and {most_cpu:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
