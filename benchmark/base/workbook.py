"""A workbook's sheets as CSV text, so that they are read as any other table is."""

import csv
import io
from pathlib import Path

from .errors import UserError
from .files import refuse_hollow

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(path: Path) -> dict[str, str]:
    """Each sheet by name, with one line for each row, so that a line's number is the row's."""
    import python_calamine

    try:
        refuse_hollow(path)
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
        sheets = {}
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
            sheets[name] = text.getvalue()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error
    except python_calamine.CalamineError as error:
        raise UserError(
            f"{path}: cannot be read as a workbook ({error}). Save it again, or as CSV."
        ) from error
    return sheets


def _cell_text(cell: object) -> str:
    # A workbook stores the speaker 1001 as a float.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    # An error such as #DIV/0! has its text in `value`.
    return " ".join(str(getattr(cell, "value", cell)).splitlines())
