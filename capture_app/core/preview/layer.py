"""The live picture of some of the sensor's pixels: the whole view, or a zoomed region."""

from dataclasses import replace

import numpy as np

from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.analysis.subsampling import Sampling
from capture_app.core.preview.snapshot import Pictures
from capture_app.reconstruction.frame import LivePass, keyframe_picture
from capture_app.reconstruction.method import Method
from drivers.formats.events import Events


class Layer:
    """Its items are of its own pixels. `advance` may run beside the other methods."""

    def __init__(self, sampling: Sampling, method: Method) -> None:
        self.sampling, self._method = sampling, method
        self.keyframe: Keyframe | None = None
        self.pictures: Pictures | None = None
        self._pass: LivePass | None = None
        self._held = False

    def feed(self, item: PipelineItem, whole: "Layer") -> None:
        if isinstance(item, Keyframe):
            self.keyframe, self._pass = item if whole is self else self._toned_like(whole, item), None
            pictures = keyframe_picture(self.keyframe, self._method.gamma), keyframe_picture(self.keyframe)
            self.pictures = Pictures(self.sampling.region, *pictures)
        elif isinstance(item, Events) and len(item) and self.keyframe:
            self._pass = self._pass or self._method.live(self.keyframe)
            self._pass.add(item)
            self._held = False
        elif isinstance(item, FrameRequest) and item.phase is not Phase.MOTION and not self._held:
            self._held = True
            if self._pass and self.pictures:
                self.pictures = self.pictures._replace(live=self._pass.held())

    def advance(self, t_us: int) -> None:
        if live := self._pass:
            live.advance(t_us, shed=True)

    def draw(self, t_us: int) -> None:
        if self._pass and self.pictures:
            self.pictures = self.pictures._replace(live=self._pass.picture(t_us))

    def _toned_like(self, whole: "Layer", keyframe: Keyframe) -> Keyframe:
        """Or zooming would change the exposure."""
        if not whole.keyframe:
            return keyframe
        region, stride = self.sampling.region, whole.sampling.stride
        left, top, right, bottom = np.array([region.x, region.y, region.right, region.bottom]) // stride
        same = sample(whole.keyframe.log_intensity[top:bottom, left:right])
        return replace(keyframe, tone=whole.keyframe.tone.carried_over(same, sample(keyframe.log_intensity)))
