import json

import pytest

from capture_app.schema.json_file import VersionedJson, only_additions
from drivers.errors import FormatError


def rename_title(fields):
    fields["name"] = fields.pop("title")
    return fields


class Inner(VersionedJson):
    MIGRATIONS = (rename_title, only_additions)
    name: str
    added: int = 7


class Outer(VersionedJson):
    inner: Inner


def load(tmp_path, kind, fields):
    (path := tmp_path / "file.json").write_text(json.dumps(fields))
    return kind.load(path)


@pytest.mark.parametrize("old", [{"title": "a"}, {"format": 1, "title": "a"}, {"format": 2, "name": "a"}])
def test_each_earlier_format_is_migrated(tmp_path, old):
    assert load(tmp_path, Inner, old).model_dump() == {"format": 3, "name": "a", "added": 7}


def test_a_nested_format_is_migrated(tmp_path):
    assert load(tmp_path, Outer, {"inner": {"format": 1, "title": "a"}}).inner == Inner(name="a")


@pytest.mark.parametrize(
    ("version", "message"), [(4, "version 4.*up to 3"), (0, "no format 0"), ([], "no format"), (1, "not of format 1")]
)
def test_what_cannot_be_migrated_is_refused(tmp_path, version, message):
    with pytest.raises(FormatError, match=message):
        load(tmp_path, Inner, {"format": version, "name": "a"})
