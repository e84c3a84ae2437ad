"""Makes the README's animation: a simulated shot's raw events beside its full result.

python -m benchmarks.animation docs/pictures/result.webp
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from capture_app.api import open_take
from capture_app.core.preview.event_image import paint
from drivers.formats.events import Events, Size
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

SIZE, FPS, OPENINGS, EVENTS_US = Size(400, 224), 20, [0.5, 2.5, 4.5], 16_000
PALETTE = np.array([(0, 0, 0), (90, 170, 255), (255, 175, 70)], np.uint8)  # No event, OFF and ON.


def main(out: Path) -> None:
    with TemporaryDirectory() as scratch:
        packets = shoot(SIZE, open_scene("demo", SIZE, pace=2), iris_curve(OPENINGS), OPENINGS[-1] + 0.5)
        recording = open_take(write_raw(Path(scratch) / "shot.raw", SIZE, packets))
        events, frames = Events.join(list(recording.events())), []
        for t_us, picture in recording.frames(fps=FPS, mode="full"):
            recent = events.split(t_us - EVENTS_US)[1].split(t_us)[0]
            frames.append(Image.fromarray(np.hstack([PALETTE[paint([recent], SIZE)], np.dstack([picture] * 3)])))
    frames[0].save(out, save_all=True, append_images=frames[1:], duration=1000 // FPS, loop=0, quality=50)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
