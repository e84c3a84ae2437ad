"""Runs the preview on a thread of its own."""

import logging
import os
from collections.abc import Callable
from contextlib import closing

import numpy as np

from capture_app.acquisition.status import CaptureStatus
from capture_app.analysis.keyframes.denoiser_input import CHANNELS
from capture_app.common.priority import lower_priority
from capture_app.core.preview.background_scorer import BackgroundScorer
from capture_app.core.preview.composer import Publisher
from capture_app.core.preview.context import PreviewContext
from capture_app.core.preview.feeds import ReplayFeed, RigFeed
from capture_app.core.preview.replay_preview import ReplayPreview
from capture_app.core.preview.resolution import Resolution
from capture_app.core.preview.rig_preview import RigPreview
from capture_app.core.preview.snapshot import Snapshot
from capture_app.core.warm_up import warm_up
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.providers import default_providers
from drivers.errors import explain
from drivers.worker import Worker

Feed = RigFeed | ReplayFeed


class Preview(PreviewContext):
    """The window reads `snapshot`, which is replaced whole and never changed."""

    def __init__(
        self,
        open_feed: Callable[[], Feed],
        model: str,
        status: Callable[[], CaptureStatus | None] = lambda: None,
        on_snapshot: Callable[[Snapshot], None] = lambda _: None,
        yielding: bool = True,
        resolution: Resolution | None = None,
    ) -> None:
        """Beside an engine in the same process it must not be `yielding`: at a low priority it can sit on the GIL."""
        super().__init__(status, Publisher(on_snapshot), resolution or Resolution())
        self.feed: Feed | None = None
        self.failed = False
        self.thread = Worker("preview", lambda: self._run(open_feed, model, yielding), self._fail)

    @property
    def snapshot(self) -> Snapshot:
        return self.out.snapshot

    def stop(self) -> None:
        self.stopping.set()

    def _run(self, open_feed: Callable[[], Feed], model: str, yielding: bool) -> None:
        if yielding:
            lower_priority()
        try:
            with closing(open_feed()) as feed, closing(self.last_cycle):
                self._prepare(feed, model)
                self._follow(feed) if isinstance(feed, RigFeed) else self._replay(feed)
        finally:
            if self.controller:
                self.controller.finish()

    def _prepare(self, feed: Feed, model: str) -> None:
        publish = self.out.publish
        publish(size=feed.size)
        warm_up(lambda message: publish(message=message))
        self.method = method = load_method(model, threads=max((os.cpu_count() or 1) // 2, 1))
        self.keyframe_method = load_method(model)
        reduction = method.prepare(size := self.samplings(feed.size)[0].size)
        self.keyframe_method.denoise(np.zeros((len(CHANNELS), *size.shape), np.float32))
        reduced = f" at 1/{reduction} size" * (reduction > 1)
        publish(gpu_unused=default_providers().gpu_unused)
        publish(provider=method.provider + reduced, provider_note=method.provider_note, message="")
        logging.getLogger(__name__).info("Previewing %s%s. %s", feed.size, reduced, method.provider_note)

    def _follow(self, feed: RigFeed) -> None:
        with closing(BackgroundScorer()) as scorer:
            self.feed = feed
            while True:
                RigPreview(feed, self, scorer).run()
                if self.stopping.is_set():
                    return
                if self.controller:
                    self.controller.events_lost()
                self.out.publish(stale=bool(self.snapshot.layers))

    def _replay(self, feed: ReplayFeed) -> None:
        self.feed = feed
        while not self.stopping.is_set():
            ReplayPreview(feed, self).run()

    def _fail(self, error: BaseException) -> None:
        self.out.publish(message=explain(error))
        self.failed = True
