"""Writing a workbook without a library for it."""

import zipfile
from xml.sax.saxutils import escape

import pandas as pd


def write_xlsx(path, **sheets):
    """The least that makes a workbook. A sheet is a DataFrame or a list of rows."""

    def cell(value):
        if not isinstance(value, str):
            return f"<c><v>{value}</v></c>"
        if value.startswith("#"):
            return f'<c t="e"><v>{value}</v></c>'
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'

    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as book:
        for name, sheet in sheets.items():
            rows = rows_of(sheet) if isinstance(sheet, pd.DataFrame) else sheet
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{schema}"><sheets>{listed}</sheets></workbook>')
        link = '<Relationship Id="{0}" Type="{1}" Target="{2}"/>'
        links = "".join(link.format(n, f"{schema}/worksheet", f"worksheets/{n}.xml") for n in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = link.format("root", f"{schema}/officeDocument", "xl/workbook.xml")
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path


def rows_of(table):
    return [list(table), *table.to_numpy().tolist()]
