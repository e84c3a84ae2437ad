"""Reconstructs a recording."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from capture_app.keyframes.maker import Keyframe
from capture_app.pipeline import Item
from capture_app.reconstruction.cleaning import clean_keyframe
from capture_app.reconstruction.full import Full
from capture_app.reconstruction.live import Frame, Live, keyframe_picture
from capture_app.reconstruction.output import open_output
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Progress, Source
from drivers.ahead import ahead
from drivers.errors import UserError

_ITEMS_AHEAD = 16


def frames_of(items: Iterable[Item], model: Model, live: bool) -> Iterator[Frame | Keyframe]:
    """Yields the frames in order, and each keyframe as it is used."""
    with closing(Live(model) if live else Full(model)) as mode:
        for item in items:
            if isinstance(item, Keyframe):
                yield (item := item if live else clean_keyframe(model, item))
            yield from mode.feed(item)
        yield from mode.finish()


def reconstruct(
    source: Source,
    out: Path,
    model: Model,
    fps: float = 30,
    live: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    hdr: bool = False,
) -> int:
    """Returns the number of frames. They start at the first keyframe."""
    if hdr and source.footage:
        raise UserError(f"The keyframes of {source.path} are 8-bit pictures. Leave --hdr out.")
    items = source.pipeline(fps, model.denoise).run(source.batches(progress))
    count = 0
    with open_output(out, source.size, fps, overwrite, hdr) as output:
        for result in ahead(frames_of(ahead(items, _ITEMS_AHEAD), model, live)):
            if isinstance(result, Keyframe):
                output.add_keyframe(keyframe_picture(result), result.light() if hdr else None)
            else:
                output.add_frame(result)
                count += 1
        if not count:
            raise no_opening(source)
    return count


def no_opening(source: Source) -> UserError:
    return UserError(
        f"{source.path} holds no iris opening, so there is no keyframe to reconstruct from. "
        "Record with the iris cycling; `gui` shows this file's events."
    )
