"""Reconstructs a recording."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Pipeline
from capture_app.reconstruction.full import Full
from capture_app.reconstruction.live import Frame, Live, keyframe_picture
from capture_app.reconstruction.output import open_output
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Progress, Source
from drivers.errors import UserError


def reconstruct(
    source: Source,
    out: Path,
    model: Model,
    fps: float = 30,
    live: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Returns the number of frames. They start at the first keyframe."""
    pipeline = Pipeline(source.size, fps, KeyframeMaker(model.denoise, source.drift))
    count = 0
    with open_output(out, source.size, fps, overwrite) as output, closing(Live(model) if live else Full(model)) as mode:

        def frames() -> Iterator[Frame]:
            for item in pipeline.run(batch for batch, _ in source.read(progress)):
                if isinstance(item, Keyframe):
                    output.add_keyframe(keyframe_picture(item))
                yield from mode.feed(item)
            yield from mode.finish()

        for frame in frames():
            output.add_frame(frame)
            count += 1
        if not count:
            raise UserError(
                f"{source.path} holds no iris opening, so there is no keyframe to reconstruct from. "
                "Record with the iris cycling; `gui` shows this file's events."
            )
    return count
