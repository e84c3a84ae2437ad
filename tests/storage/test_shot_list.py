from datetime import datetime

import openpyxl
import pytest

from capture_app.storage.shot_list import Shot, read_shot_list
from drivers.errors import FormatError

SHOTS = [
    Shot("Café, yard", "Café, yard", ("dusk", "pan"), "=1+1", 2, 1, {"aperture": 0.25, "period": 2.5}),
    Shot("007", "007", (), "", None, 3, {}),
]


@pytest.mark.parametrize(
    "text",
    [
        'scene,cycles,tags,notes,aperture,period,takes\n"Café, yard",2,"dusk,pan",=1+1,0.25,2.5,\n'
        "007,,,,,,3\nTotal,2,,,,,3\n",
        "\ufeffsep=;\r\nScene;Cycles;Tags;Notes;A_E;τ (s);Takes\r\n"
        "Café, yard;2,0;dusk, pan;=1+1;0,25;2,5 s;\r\n007;-;;;;;3",
        "Shot list\n\nNo.\tName\tTakes\tCycles\tTags\tNotes\tAperture\tTau\n"
        "1\tCafé, yard\t1\t2\tdusk;pan\t=1+1\t1/4\t2.5\n\t\t\n2\t007\t3",
    ],
)
def test_a_list_reads_as_spreadsheets_save_it(tmp_path, text):
    (path := tmp_path / "shots.csv").write_bytes(text.encode())
    assert read_shot_list(path).shots == SHOTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"scene,cycles\na,two", "row 2 .* cycles is 'two'"),
        (b"scene,cycles\na,1.000", "cycles is '1.000'"),
        (b"scene,aperture\na,0,25", "more cells than titles"),
        (b"scene,aperture\na,25", "a fraction up to 1"),
        (b"scene,cycles\n,2", "no name"),
        (b"place,cycles\na,2", "no column titled 'scene'"),
        ("scene\nCafé".encode("cp1252"), r"\.xlsx.*CSV UTF-8"),
        (b"scene\n" + b"a\n" * 600_000, "limit for its kind is 1 MB"),
    ],
    ids=range(8),
)
def test_what_is_unclear_is_refused_by_row(tmp_path, content, cause):
    (path := tmp_path / "shots.csv").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        read_shot_list(path)


def workbook(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.append(["Call at eight"])
    sheet = book.create_sheet("Day 1")
    for row in rows:
        sheet.append(row)
    change(sheet)
    book.save(path)
    return path


def test_a_workbook_reads_as_it_shows(tmp_path):
    def change(sheet):
        sheet["A5"].number_format, sheet["D4"].data_type = "000", "s"

    rows = [["Shot list"], [], ["Scene", "Cycles", "Tags", "Notes", "A_E", "Period (s)", "Num takes", "Lamp"]]
    rows += [["Café, yard", 2.0, "dusk, pan", "=1+1", 0.25, 2.5, None, "left"], [7, None, None, None, None, None, 3]]
    found = read_shot_list(workbook(tmp_path / "shots.xlsx", rows, change))
    assert found.shots == SHOTS
    assert found.reading == [
        "2 shots and 4 takes from sheet 'Day 1'.",
        "Columns read: scene, cycles, 'Num takes' as takes, tags, notes, 'A_E' as aperture, 'Period (s)' as period.",
        "Not read: column 'Lamp', sheet 'Sheet'.",
        "No column gives speed.",
    ]


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", [["scene", "takes"], ["a", 3], ["b"]], lambda sheet: sheet.merge_cells("B2:B3")
    )
    assert [shot.takes for shot in read_shot_list(path).shots] == [3, 3]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("=1/4", "B2 .* formula without its result"), (datetime(2026, 1, 4), "aperture is '2026-01-04'")],
)
def test_a_cell_that_is_not_what_was_typed_is_refused(cell, cause, tmp_path):
    with pytest.raises(FormatError, match=cause):
        read_shot_list(workbook(tmp_path / "a.xlsx", [["scene", "aperture"], ["a", cell]]))


def test_a_cut_off_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["scene"], ["a"]])
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(FormatError, match="as a workbook"):
        read_shot_list(path)


def test_every_column_that_is_not_read_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("scene,Repeats,name,,Empty\na,3,b,x,\n")
    assert read_shot_list(path).unread == ["Repeats", "name", "number 4"]


@pytest.mark.parametrize(
    ("title", "cell", "changes"),
    [
        *((title, "500", {"period": 0.5}) for title in ("Period (ms)", "period_ms", "τ [msec]", "Period in ms")),
        ("Period τ / ms", "2500", {"period": 2.5}),
        ("Period (ms)", "2 s", {"period": 2}),
        ("Period", "2500 ms", {"period": 2.5}),
        ("Period (µs)", "500000", {"period": 0.5}),
        ("Period (min)", "1.5", {"period": 90}),
        ("Period (tau, seconds)", "5.260", {"period": 5.26}),
        *((title, "35", {"aperture": 0.35}) for title in ("Aperture (%)", "Aperture %", "A_E%", "A_E (0-100 %)")),
        ("Aperture (%)", "1%", {"aperture": 0.01}),
        ("Aperture (A_E)", "0.35", {"aperture": 0.35}),
        ("Speed v_A (0-1)", "1", {"speed": 1}),
    ],
)
def test_a_title_or_a_cell_gives_the_unit(tmp_path, title, cell, changes):
    (path := tmp_path / "shots.csv").write_text(f"Scene;{title}\na;{cell}", "utf-8")
    assert read_shot_list(path).shots[0].changes == changes


@pytest.mark.parametrize(
    ("title", "cell", "cause"),
    [
        ("Period (Hz)", "2", "the unit of 'Period .Hz.' is not known"),
        ("Speed (mm/s)", "1", "is not known"),
        ("Aperture (f-stop)", "1", "is not known"),
        ("Aperture (%)", "1", "with its sign"),
        ("Period (ms)", "1,500", "must be a time"),
        ("Period", "50%", "must be a time"),
        ("Speed", "1 s", "a fraction"),
        ("Cycles", "10 s", "a whole number"),
    ],
)
def test_a_unit_that_is_in_doubt_is_refused(tmp_path, title, cell, cause):
    (path := tmp_path / "shots.csv").write_text(f"Scene;{title}\na;{cell}", "utf-8")
    with pytest.raises(FormatError, match=cause):
        read_shot_list(path)


def test_a_workbooks_percentage_is_not_divided_twice(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Scene", "Aperture (%)"], ["a", 0.35]):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.save(path := tmp_path / "shots.xlsx")
    assert read_shot_list(path).shots[0].changes == {"aperture": 0.35}
