import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lubench import UserError
from lubench.base import tables
from lubench.base.tables import Sheet

CELLS = [
    "",
    " ",
    "x",
    " y ",
    "1.5",
    "NA",
    '"a,b"',
    ' "q"',
    '"two\nlines"',
    '"open',
    'in"side',
    '"a"b',
    '""',
    "#",
]


def outcome(path):
    try:
        sheet = Sheet.read(path, ["a"], text=["a", "b"])
    except UserError as error:
        return str(error)
    return sheet.lines.tolist(), sheet.text.to_numpy().tolist(), sheet.filled


@settings(max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6),
    st.sampled_from(",\t"),
    st.sampled_from([1, 12, 999]),
)
def test_blocks_and_the_quick_parser_change_nothing(tmp_path_factory, rows, separator, block):
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    path.write_text("\n".join(map(separator.join, ["abc", *rows])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables._Reader, "_quickly", lambda *_: None)
        expected = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_BLOCK_CHARACTERS", block)
        assert outcome(path) == expected


def test_messages_count_lines_and_bytes_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", 5000)
    path, start = tmp_path / "sheet.csv", b'title\na,b\n1,"two\nlines"\n\n' + b"0.5,x\n" * 3000
    path.write_bytes(start + b" high ,x\n" * 1000)
    with pytest.raises(UserError, match=r"line 3006: a 'high' is not a number \(and 999 more\)"):
        Sheet.read(path, ["a"], text=[]).numbers("a")
    monkeypatch.setattr("lubench.base.text._SAMPLE_BYTES", 1000)
    path.write_bytes(start + b"0.5,\xe9\n")
    assert Sheet.read(path, ["a"], text=["b"]).text["b"].iloc[-1] == "é"
    path.write_bytes("é".encode() + start + b"\xe9,x\n")
    with pytest.raises(UserError, match=rf"the encoding changes at byte {len(start) + 2}"):
        Sheet.read(path, ["a"], text=[])
