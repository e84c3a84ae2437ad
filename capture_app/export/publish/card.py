"""The data card: a README with Hugging Face's front matter, and its contact sheet."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

import cv2
import numpy as np

from capture_app.common.wording import first_few
from capture_app.schema.dataset import INDEX, SPLITS, PublishedSet, PublishedTake

UNTITLED = "Untitled"
DESCRIPTION = (
    "Recordings from an event camera behind an iris that closes and opens again. The events of each opening give a "
    "keyframe, and those between two openings give the motion."
)
_NOT_GIVEN = "Not given."
# Hugging Face refuses a `license` that is not on its list.
_HUB_LICENCES = re.compile(
    r"cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|cc-by(-nc)?(-sa)?-3\.0|mit|apache-2\.0|bsd-[23]-clause|[al]?gpl-3\.0"
    r"|odc-by|odbl|pddl|cdla-(permissive-[12]|sharing-1)\.0"
)
_TILE_WIDTH, _TILE_HEIGHT, _CAPTION, _COLUMNS, _MAX_TILES = 240, 135, 20, 5, 40


def _plain(text: object) -> str:
    """So that Markdown shows it as it was typed."""
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(str(text).split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _front_matter(dataset: PublishedSet) -> str:
    settings, count = dataset.settings, len(dataset.sequences)
    fields: dict[str, object] = {"pretty_name": settings.title} if settings.title else {}
    if _HUB_LICENCES.fullmatch(name := re.sub(r"[^a-z0-9.]+", "-", settings.licence.lower()).strip("-")):
        fields["license"] = name
    elif settings.licence:
        fields |= {"license": "other", "license_name": name or "other"}
    simulated = ["synthetic"] * any(take.simulated for take in dataset.takes)
    fields |= {
        "tags": ["event-camera", "video-reconstruction", "aperture-modulation", *simulated],
        "size_categories": ["n<1K" if count < 1000 else "1K<n<10K" if count < 10_000 else "10K<n<100K"],
        "configs": [{"config_name": "index", "data_files": [{"split": "sequences", "path": INDEX}]}],
    }
    return "\n".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()
    )  # JSON is YAML.


def _origin(takes: Sequence[PublishedTake]) -> str:
    simulated = [take.name for take in takes if take.simulated]
    if not simulated:
        return "The events were recorded with a real camera. No take is simulated."
    if len(simulated) == len(takes):
        return "**Every take is simulated.** No event here comes from a real camera."
    names = ", ".join(f"`{name}`" for name in simulated)
    return f"**These takes are simulated:** {names}. The others are from a real camera. See `simulated` in `{INDEX}`."


def _counts(dataset: PublishedSet) -> str:
    def row(title: str, takes: Sequence[PublishedTake]) -> list[object]:
        sequences = [sequence for take in takes for sequence in take.sequences]
        seconds, events = sum(one.duration_s for one in sequences), sum(one.events for one in sequences)
        return [
            title,
            len({take.scene for take in takes}),
            len(takes),
            len(sequences),
            f"{seconds:,.1f}",
            f"{events:,}",
        ]

    rows = [row(split, [take for take in dataset.takes if dataset.splits[take.scene] == split]) for split in SPLITS]
    return _table(
        ["Split", "Scenes", "Takes", "Sequences", "Seconds", "Motion events"], [*rows, row("all", dataset.takes)]
    )


def _rig(dataset: PublishedSet) -> str:
    takes = dataset.takes

    def each(values: Iterable[object]) -> str:
        return first_few(list(dict.fromkeys(map(str, values))), 6, "; ", "; ")

    def spread(name: str) -> str:
        values = [sequence.schedule[name] for _, sequence in dataset.sequences] or [0]
        return " to ".join(dict.fromkeys(f"{value:g}" for value in (min(values), max(values))))

    unfit = sum(bool(take.rig.get("drift_calibrations")) and not take.drift_calibrated for take in takes)
    biases = (take.rig["biases"] for take in takes)
    rows = {
        "Camera": each(take.rig["camera"] for take in takes),
        "Lens": each(take.rig["lens"] for take in takes),
        "Size": each(f"{take.width}×{take.height}" for take in takes),
        "Biases": each(", ".join(f"{k} {v}" for k, v in one.items()) for one in biases if isinstance(one, dict)),
        "Aperture, A_E": spread("aperture"),
        "Iris speed, v_A": spread("speed"),
        "Period, τ (s)": spread("period"),
        "Dark dwell (s)": spread("dwell"),
        "Event files a second": each(f"{take.fps:g}" for take in takes),
        "Drift calibration": f"{sum(take.drift_calibrated for take in takes)} of {len(takes)} takes"
        + f"; {unfit} more had one that does not match their settings" * bool(unfit),
    }
    return _table(["", ""], rows.items())


def card(dataset: PublishedSet) -> str:
    settings = dataset.settings
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", settings.citation)))
    credits = {"Authors": "; ".join(settings.authors), "Licence": settings.licence}
    faults = [f"**`{one.name}` is not whole.** {_plain(' '.join(one.faults))}" for one in dataset.takes if one.faults]
    return Template(files(__package__).joinpath("card_template.md").read_text("utf-8")).substitute(
        front_matter=_front_matter(dataset),
        title=_plain(settings.title or UNTITLED),
        description=settings.description or DESCRIPTION,
        credits="\n".join(f"- **{name}:** {_plain(text) or _NOT_GIVEN}" for name, text in credits.items()),
        origin="\n\n".join([_origin(dataset.takes), *faults]) if dataset.takes else "The set is empty.",
        counts=_counts(dataset),
        rig=_rig(dataset),
        split=min(dataset.splits.values(), key=SPLITS.index, default="train"),
        citation=f"{fence}\n{settings.citation}\n{fence}" if settings.citation else _NOT_GIVEN,
        version=dataset.app_version,
    )


def card_pictures(dataset: PublishedSet, folders: Mapping[str, Path]) -> np.ndarray:
    """One for each take, or for an even sample of them. `folders` says where each part lies."""
    takes = dataset.takes[:: -(-len(dataset.takes) // _MAX_TILES) or 1]
    columns, height = min(max(len(takes), 1), _COLUMNS), _TILE_HEIGHT + _CAPTION
    sheet = np.zeros((max(-(-len(takes) // columns), 1) * height, columns * _TILE_WIDTH), np.uint8)
    for number, take in enumerate(takes):
        top, left = number // columns * height, number % columns * _TILE_WIDTH
        tile, path = sheet[top : top + height, left : left + _TILE_WIDTH - 4], take.sequences[0].path
        picture = cv2.imdecode(np.fromfile(folders[path] / "frames/frame_0.png", np.uint8), cv2.IMREAD_GRAYSCALE)
        assert picture is not None
        scale = min(tile.shape[1] / take.width, _TILE_HEIGHT / take.height)
        size = max(int(take.width * scale), 1), max(int(take.height * scale), 1)
        tile[: size[1], : size[0]] = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        cv2.putText(tile, Path(path).name, (2, height - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255,), 1, cv2.LINE_AA)
    return sheet
