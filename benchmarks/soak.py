"""Records one long take at 1280×720 in the real window, and checks that nothing was lost, late or growing.

python -m benchmarks.soak [MINUTES]

It needs a display, and 0.6 GB a minute in the temporary folder.
"""

import sys
from contextlib import closing
from itertools import dropwhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed import replay_camera
from benchmarks.speed.clips import HIGH_US, cycle, looped
from benchmarks.speed.window import RecordingWindow, seconds
from capture_app.acquisition.engine import CaptureEngine
from capture_app.schema.journal import read_journal
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import EVENTS, JOURNAL, Take
from drivers.formats.header import read_header

_SCENE = "sparse"
_PERIODS = 10.0, 20.0  # An opening is 65 MB, so at the paper's period the take would be twice as large.
_SAMPLE_EVERY = 5.0
_MAX_LATE = 0.02  # A seventh of the ramp. The next opening keeps its time in any case.
_MAX_GIGABYTES, _MAX_GROWTH = 1.0, 0.1


def bytes_differing(take: Path, played: Path) -> int:
    """Plays the same parts again, and compares them with the file from its first whole one on."""
    with (take / EVENTS).open("rb") as file:
        read_header(file)
        start = file.tell()
        head = file.read(1 << 23)
        first_us = Take.of(take).clock_offset_us + ((int.from_bytes(head[:2], "little") & 0xFFF) + 1) * HIGH_US
        sent = looped(cycle(_SCENE), map(int, played.read_text().split()))
        wrong = 0
        for number, (_, data) in enumerate(dropwhile(lambda part: part[0] <= first_us, sent)):
            if not number:
                file.seek(start + head.index(data))
            if not (written := file.read(len(data))):
                break
            wrong += len(data) * (written != data)
        return wrong + len(file.read())


def main(minutes: float = 30) -> None:
    rng, samples, frames, shown_us = np.random.default_rng(0), [], 0, 0
    with TemporaryDirectory() as scratch:
        with closing(RecordingWindow(_SCENE, Path(scratch), Schedule(period=_PERIODS[0]))) as window:
            core, link, over = window.core, window.link, seconds(60 * minutes)
            assert link.take is not None and core.preview is not None
            take, stale = link.take.folder, False
            while not over() and link.take:
                for _ in window.turns(seconds(_SAMPLE_EVERY)):
                    frames, shown_us = frames + (core.snapshot.t_us != shown_us), core.snapshot.t_us
                    stale |= core.snapshot.stale
                core.send(CaptureEngine.set_schedule, Schedule(period=round(rng.uniform(*_PERIODS), 2)))
                threads, files = np.sum([(one.num_threads(), len(one.open_files())) for one in window.family], axis=0)
                samples.append((window.gigabytes(), threads, files))
            ended_early, failed = not link.take, core.preview.failed
            core.send(CaptureEngine.stop)
            window.wait(lambda: not link.busy, patience=120 + 60 * minutes)
        verdict, journal = Take.of(take).verdict, read_journal(take / JOURNAL)
        wrong, size = bytes_differing(take, Path(scratch, replay_camera.PLAYED)), (take / EVENTS).stat().st_size
    assert verdict is not None
    late = np.array([entry.details["late_s"] for entry in journal if "late_s" in entry.details])
    quarters, missed = np.array([part.max(axis=0) for part in np.array_split(samples, 4)]), (late > _MAX_LATE).sum()
    print(f"{verdict.seconds / 60:.1f} minutes, {len(verdict.openings)} openings. {verdict}")
    print(f"Bytes: {size:,} on disk, of which {wrong:,} are in parts that differ from those sent.")
    print(
        f"Lens: {missed} of {len(late)} openings over {1000 * _MAX_LATE:g} ms late; worst {1000 * late.max():.1f} ms."
    )
    print(f"Preview: {frames / len(samples) / _SAMPLE_EVERY:.1f} frames/s; it {'' if stale else 'never '}lost events.")
    for name, most in zip(("GB", "threads", "open files"), quarters.T, strict=True):
        print(f"Most {name}, by quarter:", ", ".join(f"{value:.3g}" for value in most))
    grew = quarters[3, 0] > (1 + _MAX_GROWTH) * quarters[1, 0] or (quarters[3, 1:] > quarters[1, 1:] + 1).any()
    too_large = quarters[:, 0].max() > _MAX_GIGABYTES
    sys.exit(int(bool(grew or too_large or wrong or missed or ended_early or failed or not verdict.good)))


if __name__ == "__mp_main__":  # The capture process.
    replay_camera.install()
elif __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
