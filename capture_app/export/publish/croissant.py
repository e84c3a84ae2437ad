"""Croissant 1.0 metadata: the files, and `index.csv` as a record set."""

from collections.abc import Iterable
from typing import Any

from capture_app.export.publish.card import DESCRIPTION, UNTITLED
from capture_app.export.publish.index_table import Cell
from capture_app.schema.dataset import INDEX, OPENINGS, SEQUENCES, TAKES, PublishedSet

_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform "
    "equivalentProperty"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_FILE_SETS = {
    "keyframes": (f"{SEQUENCES}/*/frames/*.png", "image/png", "Reconstructed pictures. They are not ground truth."),
    "motion-events": (f"{SEQUENCES}/*/events/*.npz", "application/zip", "NumPy tables of t (µs), x, y and p."),
    "openings": (f"{OPENINGS}/*/*.npz", "application/zip", "Each opening's events and first-event map, for NumPy."),
    "rigs": (f"{TAKES}/*/rig.json", "application/json", "Each take's camera, lens and settings."),
}
_TYPES = {bool: "sc:Boolean", int: "sc:Integer", float: "sc:Float", str: "sc:Text"}


def _data_type(cells: Iterable[Cell]) -> str:
    kinds = {type(cell) for cell in cells}
    return _TYPES.get(kinds.pop(), "sc:Float") if len(kinds) == 1 else "sc:Text" if bool in kinds else "sc:Float"


def croissant(dataset: PublishedSet, rows: list[dict[str, Cell]], index_sha256: str) -> dict[str, Any]:
    settings = dataset.settings
    given = {
        "license": settings.licence,
        "citeAs": settings.citation,
        "creator": [{"@type": "sc:Person", "name": name} for name in settings.authors],
    }
    index = {"contentUrl": INDEX, "encodingFormat": "text/csv", "sha256": index_sha256}
    file_sets = [
        {
            "@type": "cr:FileSet",
            "@id": name,
            "name": name,
            "description": text,
            "encodingFormat": kind,
            "includes": glob,
        }
        for name, (glob, kind, text) in _FILE_SETS.items()
    ]
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"sequences/{column}",
            "name": column,
            "dataType": _data_type(row[column] for row in rows),
            "source": {"fileObject": {"@id": INDEX}, "extract": {"column": column}},
        }
        for column in (rows[0] if rows else ["sequence"])
    ]
    records = {"@id": "sequences", "name": "sequences", "key": {"@id": "sequences/sequence"}, "field": fields}
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": settings.title or UNTITLED,
        "description": settings.description or DESCRIPTION,
        **{name: value for name, value in given.items() if value},
        "distribution": [{"@type": "cr:FileObject", "@id": INDEX, "name": INDEX, **index}, *file_sets],
        "recordSet": [{"@type": "cr:RecordSet", **records}],
    }
