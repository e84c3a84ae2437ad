"""The cells of a spreadsheet, as text: from a workbook or from CSV."""

import csv
import re
import warnings
import zipfile
from datetime import datetime, time
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from drivers.errors import FormatError
from drivers.limits import MAX_SETTINGS_BYTES, check_size

_MAX_ROWS, _MAX_COLUMNS, _MAX_UNPACKED_BYTES = 10_000, 100, 16 << 20
_OTHER_WORKBOOKS = ".xls", ".xlsb", ".ods", ".numbers"


class Sheet(NamedTuple):
    rows: list[list[str]]
    name: str | None = None  # In a workbook.


def read_sheets(path: Path) -> list[Sheet]:
    """Returns a workbook's sheets, the one that was open first; or CSV, as each usual separator would cut it."""
    check_size(path, MAX_SETTINGS_BYTES)
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise FormatError(f"{path} is a kind of workbook that cannot be read. In the spreadsheet, save it as .xlsx.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path)
    try:
        text = path.read_text("utf-8-sig")
        return [Sheet(list(csv.reader(StringIO(text), delimiter=mark, skipinitialspace=True))) for mark in ",;\t|"]
    except (UnicodeDecodeError, csv.Error):
        raise FormatError(
            f"{path} is not CSV in UTF-8. In the spreadsheet, save it as a workbook (.xlsx) or as 'CSV UTF-8'."
        ) from None


def _read_workbook(path: Path) -> list[Sheet]:
    from openpyxl import load_workbook  # It is slow to import.

    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive, warnings.catch_warnings(action="ignore"):
            check_size(path, _MAX_UNPACKED_BYTES, sum(member.file_size for member in archive.infolist()))
            results, formulas = (load_workbook(file, data_only=data_only) for data_only in (True, False))
        shown = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
        shown.sort(key=lambda sheet: sheet is not results.active)
        return [Sheet(_rows(path, sheet, formulas[sheet.title]), sheet.title) for sheet in shown]
    except FormatError:
        raise
    except Exception as error:  # The library lets through whatever its ZIP and XML parsers raise.
        raise FormatError(f"Cannot read {path} as a workbook ({error}). Save it again, without a password.") from None


def _rows(path: Path, sheet: Any, formulas: Any) -> list[list[str]]:
    def text(cell: Any) -> str:
        formula = formulas.cell(cell.row, cell.column)
        if cell.value is None and formula.data_type == "f" and cell.data_type == "n":
            raise FormatError(f"Cell {cell.coordinate} of {path} is a formula without its result. Save it from Excel.")
        return _text(cell)

    height, width = min(sheet.max_row, _MAX_ROWS + 1), min(sheet.max_column, _MAX_COLUMNS)
    rows = [[text(cell) for cell in row] for row in sheet.iter_rows(max_row=height, max_col=width)]
    if len(rows) > _MAX_ROWS and any(rows[-1]):
        raise FormatError(f"{path} has more than {_MAX_ROWS:,} rows, which is the limit.")
    for span in sheet.merged_cells.ranges:  # A cell that is merged downwards counts for each of its rows.
        for row in rows[span.min_row : span.max_row] if span.min_col <= width else ():
            row[span.min_col - 1] = rows[span.min_row - 1][span.min_col - 1]
    return rows


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{100 * value:.15g}%"
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):  # Shown as 007.
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
