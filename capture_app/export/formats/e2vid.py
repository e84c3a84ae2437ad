"""Events as the text that E2VID reads."""

from capture_app.export.formats.event_stretch import EventStretch
from capture_app.export.formats.request import Request
from capture_app.schema.outcome import Outcome
from drivers.formats.text_writer import encode_text, text_header


def write(request: Request) -> Outcome:
    stretch = EventStretch(request)
    with request.path.open("wb") as file:
        file.write(text_header(request.source.size))
        file.writelines(map(encode_text, stretch.events(request.source)))
    return stretch.outcome()
