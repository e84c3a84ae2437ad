"""Compiles the per-event loops before they are needed, so that no compiler runs in mid-capture."""

from collections.abc import Callable

import numpy as np
from numba.core import event

from capture_app.analysis.keyframes.event_counts import EventCountImage, FirstEventMap
from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.subsampling import Sampling
from capture_app.core.preview.event_image import paint
from capture_app.reconstruction.flow_filter.filter_pass import compile_loops
from capture_app.reconstruction.pass_start import PassStart
from drivers.formats.events import Events, Size
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.evt3_writer import Evt3Writer

COMPILING = "Compiling for this computer. Only the first start takes this long."


def warm_up(announce: Callable[[str], None]) -> None:
    """Puts one tiny opening through the whole path."""

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                announce(COMPILING)

        def on_end(self, _: object) -> None:
            pass

    size = Size(32, 32)
    order = np.random.default_rng(0).permutation(size.pixels).astype(np.uint16)
    opening = Events(
        np.arange(size.pixels) * 60, order % size.width, order // size.width, np.ones(size.pixels, np.uint8)
    )
    with event.install_listener("numba:compile", Announcer()):
        packet = Evt3Decoder(size).feed(Evt3Writer(size).encode(opening, 300_000))
        paint([packet.events], size)
        Sampling.whole(size, 2).events(packet.events)
        list(AperturePipeline(size, 30, KeyframeMaker()).feed(packet))
        # Segmentation need not take so small a burst for an opening, so the keyframe is made directly.
        (first_events := FirstEventMap(size, 0)).add(packet.events)
        keyframe = KeyframeMaker().make(EventCountImage(size), 0, EventCountImage(size), first_events, 100_000)
        compile_loops(PassStart.after(keyframe), packet.events)
