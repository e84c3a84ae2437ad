"""Scores a simulated take against the scene that it filmed."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from capture_app.analysis.analyser import Analysis
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.parallel import rendered
from capture_app.reconstruction.spool import ArraySpool
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.sim.room import ROOMS
from drivers.sim.scene import GAMMA, open_scene

_FPS = 25


def simulated_pairs(
    source: Source, model: Method, live: bool, progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each frame with the true one. Brightness has no absolute scale, so one tone curve is fitted to all."""
    take = source.take
    if take is None or take.simulation is None:
        raise UserError(
            f"{source.path} has no true frames. Give a simulated take, or an HQF, EvAid or DAVIS recording."
        )
    scene = open_scene(take.simulation.scene, take.camera.size, take.simulation.pace)
    room = ROOMS[take.simulation.room]
    histograms = np.zeros((2, 256))
    with closing(ArraySpool()) as pairs:
        analysis = Analysis(source, model).made()
        for frame in rendered(analysis, times := analysis.frame_times(_FPS), model, live):
            if isinstance(frame, Frame):
                progress(len(pairs) / len(times))
                t = (frame.t_us + take.clock_offset_us - take.simulation.start_us) / 1e6
                light = scene.render(t) * room.light(t, take.camera.width) / max(level for _, level in room.changes)
                truth = np.round(255 * (source.roi.cut(light) if source.roi else light) ** (1 / GAMMA)).astype(np.uint8)
                histograms += [np.bincount(picture.ravel(), minlength=256) for picture in (frame.picture, truth)]
                pairs.append([frame.picture, truth])
        ranks, true_ranks = histograms.cumsum(axis=1) - histograms / 2
        curve = np.interp(ranks, true_ranks, np.linspace(0, 1, 256))
        for index in range(len(pairs)):
            picture, truth = pairs[index]
            yield curve[picture], truth / 255
