import pytest

from capture_app.takes.shot_list import Shot, read_shot_list
from drivers.errors import FormatError

SHOTS = [
    Shot("Café, yard", "Café, yard", ("dusk", "pan"), "=1+1", 2, 1, {"aperture": 0.25, "period": 2.5}),
    Shot("007", "007", (), "", None, 3, {}),
]


@pytest.mark.parametrize(
    "text",
    [
        'scene,cycles,tags,notes,aperture,period,takes\n"Café, yard",2,"dusk,pan",=1+1,0.25,2.5,\n007,,,,,,3\n',
        "\ufeffsep=;\r\nScene;Cycles;Tags;Notes;A_E;τ (s);Takes\r\n"
        "Café, yard;2,0;dusk, pan;=1+1;0,25;2,5 s;\r\n007;-;;;;;3",
        "Shot list\n\nNo.\tName\tTakes\tCycles\tTags\tNotes\tAperture\tTau\n"
        "1\tCafé, yard\t1\t2\tdusk;pan\t=1+1\t1/4\t2.5\n\t\t\n2\t007\t3",
    ],
)
def test_a_list_reads_as_spreadsheets_save_it(tmp_path, text):
    (path := tmp_path / "shots.csv").write_bytes(text.encode())
    assert read_shot_list(path) == SHOTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"scene,cycles\na,two", "row 2 .* cycles is 'two'"),
        (b"scene,cycles\na,1.000", "cycles is '1.000'"),
        (b"scene,aperture\na,0,25", "more cells than titles"),
        (b"scene,aperture\na,25", "a fraction up to 1"),
        (b"scene,cycles\n,2", "no name"),
        (b"place,cycles\na,2", "no column titled 'scene'"),
        ("scene\nCafé".encode("cp1252"), "CSV UTF-8"),
        (b"scene\n" + b"a\n" * 600_000, "limit for its kind is 1 MB"),
    ],
    ids=range(8),
)
def test_what_is_unclear_is_refused_by_row(tmp_path, content, cause):
    (path := tmp_path / "shots.csv").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        read_shot_list(path)
