import csv

import pytest

from boardkit.views.spreadsheet import csv_text


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;+1", "a;'+1"),
        ("\t=1", "\\t=1"),
        ("a\n=1\x1b[2J", "a\\n=1\\x1b[2J"),
        ('é, "b" - c', 'é, "b" - c'),
        (-2, "-2"),
        (None, ""),
        (True, "true"),
        ({"a": ["é"]}, '{"a": ["é"]}'),
    ],
)
def test_a_cell_stays_text(value, cell):
    assert list(csv.reader(csv_text([[value, "next"]]).splitlines())) == [[cell, "next"]]
