"""CSV as people save it reads like clean CSV, or fails naming the option that settles it."""

import re
from datetime import date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

import sp
from sp.errors import ConnectorError, DataError, PipelineError
from sp.operators.files.csv_reader import Csv
from tests.files.support import append, csv_reader, read, save, sifted, write

CLEAN = [
    {"name": "Zoë, M", "zip": "00501", "amount": 1234.5},
    {"name": 'a "b"', "zip": "10001", "amount": -0.25},
]
TEXT = 'name,zip,amount\n"Zoë, M",00501,1234.5\n"a ""b""",10001,-0.25\n'
GERMAN = 'name;zip;amount\nZoë, M;00501;1.234,5\n"a ""b""";10001;-0,25\n'
TABS = 'name\tzip\tamount\r\nZoë, M\t00501\t1234.5\r\n"a ""b"""\t10001\t-0.25\r\n'
SAVED = {
    "semicolons": (GERMAN, {}),
    "spaces between thousands": (GERMAN.replace("1.234", "1\u202f234"), {}),
    "commas between thousands": (TEXT.replace("1234.5", '"1,234.5"'), {}),
    "quoted decimal commas": (re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', TEXT), {"decimal": ","}),
    "UTF-16": (TABS.encode("utf-16"), {}),
    "UTF-16, big end first": (("\ufeff" + GERMAN[:-1]).encode("utf-16-be"), {}),
    "UTF-16 with no mark": (TEXT.encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "Windows-1252": (GERMAN.encode("cp1252"), {"encoding": "cp1252"}),
    "bare CR": (TEXT.replace("\n", "\r"), {}),
    "Excel's hint": ("\ufeffsep=;\r\n" + GERMAN, {}),
    "a title": ("Sales\n2024\n\n" + GERMAN, {}),
    "a padded title": (',,\n"Sales, 2024",,\n,,\n' + TEXT, {}),
    "details above": ('By,Ann\n5" pipes\n' + TEXT, {"skip_rows": 2}),
    "empty rows": (TEXT.replace("\n", "\r\n,,\r\n\r\n") + ",,", {}),
    "empty rows, by option": (TEXT + ",,\n", {"keep_empty_rows": False}),
    "unused columns": (TEXT.replace("\n", ",,\n"), {}),
    "spaces": ('name , zip , amount\n"Zoë, M", 00501, 1234.5\n "a ""b""", "10001", -0.25\n', {}),
}


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize("way", SAVED)
def test_it_reads_like_the_clean_file(joined, way, size):
    content, options = SAVED[way]
    assert read(csv_reader(joined, save("in.csv", content), size, **options)) == CLEAN


def test_each_file_of_a_glob_has_its_own_dialect():
    save("1.csv", TEXT.replace("1234.5", "1").replace("-0.25", "2"))
    save("2.csv", GERMAN.encode("utf-16"))
    assert [row["amount"] for row in read(sp.read.from_csv("*.csv"))] == [1, 2, 1234.5, -0.25]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("a;b, c\n1;2,5\n", "line 1: .*delimiter=',' or delimiter=';'"),
        ("a;b\n1;1.234\n", "line 2: '1.234' in column 'b' may have thousands or .*decimal="),
        ('a,b\n1,5\n2,"1,234"\n', "line 3: '1,234' in column 'b' may have thousands .*decimal="),
        ("Sales\na;b\n1;2\n", "line 1: it has one cell.*skip_rows=1"),
        ("Sales,,\na,b,c\n", "line 2: the row has 3 cells.*skip_rows="),
        ("By,Ann\n\na,b,c\n1,2,3\n", "line 3: the row has 3 cells.*skip_rows="),
        ("n\n1\n\n2,3\n4,5\n", "line 4: the row has 2 cells"),
        ("x,,y,,z\na,b,c,d,e\n", "line 1: .*several columns with no name.*skip_rows="),
        ("a,b\né,2\n".encode("cp1252"), "line 2: byte 1 .0xe9. is not UTF-8; encoding="),
        ("a,b\n1,2\n".encode("utf-16-le"), "line 1: .*encoding="),
        ("a,b\r1,2\n3,4\n", "line 1: some lines end with a bare CR"),
        (b"PK\x03\x04\n", "line 1: .*from_excel"),
    ],
)
def test_what_is_unclear_fails_and_names_the_option(joined, content, advice):
    with pytest.raises(DataError, match=f"in.csv, {advice}"):
        read(csv_reader(joined, save("in.csv", content)))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("names", [('5" pipe', '6" pipe'), ('5" pipe', "note")])
def test_inches_in_a_header_open_no_quote(names, end):
    save("in.csv", f'{";".join(names)}{end}1;"a\rb"{end}2;c{end}')
    table = sp.read.from_csv("in.csv").fetch()
    assert (tuple(table.columns), table.rows()) == (names, [(1, "a\rb"), (2, "c")])


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("1.234;0,5 2;1", {}, [1234, 2]),
        ("1.234;0.5 2;1", {}, [1.234, 2.0]),
        ("1,234;0,5 2;1", {}, [1.234, 2.0]),
        ("1,234;0.5 2;1", {}, [1234, 2]),
        ("1.234;x 0.5;x", {}, [1.234, 0.5]),
        ("1.234;x 0,5;x", {}, [1234.0, 0.5]),
        ("1,234;x 1,234,567;x", {}, [1234, 1234567]),
        ("1.234;x 2;x", {"decimal": "."}, [1.234, 2.0]),
        ("1.234;x 2;x", {"decimal": ","}, [1234, 2]),
        ("192.168.100.200;0,5", {}, ["192.168.100.200"]),
        ("612\xa0345\xa0678;0,5", {}, ["612\xa0345\xa0678"]),
        ("1,5;x 2.5;x", {}, ["1,5", "2.5"]),
        ("01,5;x", {}, ["01,5"]),
        ("31.01.2024;0,5", {}, ["31.01.2024"]),
        (
            "1.234,50;x 0.5;x",
            {"schema": {"a": pl.Decimal(8, 2)}},
            [Decimal("1234.50"), Decimal("0.50")],
        ),
    ],
)
def test_the_decimal_mark_comes_from_the_whole_file(rows, options, expected, size):
    save("in.csv", "a;b\n" + rows.replace(" ", "\n"))
    got = read(sp.read.from_csv("in.csv", batch_size=size, **options))
    assert repr([row["a"] for row in got]) == repr(expected)


def test_a_continued_run_takes_the_decimal_mark_that_was_asked_for():
    save("in.csv", "a;b\n1.234;x\n")
    assert sifted(sp.read.from_csv("in.csv"), checkpoint="ck") == ([], [(2, b"1.234;x")])
    append("in.csv", "2.345;x\n")
    assert read(sp.read.from_csv("in.csv", decimal=","), checkpoint="ck") == [{"a": 2345, "b": "x"}]


@pytest.mark.parametrize(
    ("cell", "dayfirst", "expected"),
    [
        ("2024/2/1", None, date(2024, 2, 1)),
        ("01.02.2024", None, date(2024, 2, 1)),
        ("1-Feb-2024", None, date(2024, 2, 1)),
        ("February 1, 2024", None, date(2024, 2, 1)),
        ("01/02/2024", True, date(2024, 2, 1)),
        ("01/02/2024 0:00", False, date(2024, 1, 2)),
        ("1/2/2024 12:05 AM", False, datetime(2024, 1, 2, 0, 5)),
        ("1 Feb 2024 1:05:06.5 pm", None, datetime(2024, 2, 1, 13, 5, 6, 500_000)),
        ("9:30\u202fPM", None, time(21, 30)),
    ],
)
def test_other_spellings_of_times(cell, dayfirst, expected):
    save("in.csv", f'at\n"{cell}"\nNA\n')
    reader = sp.read.from_csv("in.csv", {"at": type(expected)}, dayfirst=dayfirst)
    assert read(reader) == [{"at": expected}, {"at": None}]


def test_a_date_is_never_guessed():
    cells = [
        "01/02/2024",
        "01.02.24",
        "45322",
        "30.02.2024",
        "1.2.2024 10:00",
        "1 Foo 2024",
        "May 2024",
    ]
    reader = sp.read.from_csv(save("in.csv", "\n".join(["at", *cells])), {"at": date})
    assert sifted(reader) == ([], [(at, cell.encode()) for at, cell in enumerate(cells, 2)])
    with pytest.raises(DataError, match=r"line 2: '01/02/2024' .* dayfirst=True or dayfirst=False"):
        read(reader)


def test_what_is_passed_over_is_logged(joined, caplog):
    read(csv_reader(joined, save("in.csv", "Sales,\n,\na,b\n1,2\n,\n")))
    assert [message.split(";")[0] for message in caplog.messages] == [
        "in.csv: the 2 rows above the header are passed over as a title",
        "in.csv: rows of nothing but delimiters are skipped",
    ]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_what_to_csv_wrote_comes_back(delimiter):
    rows = [{"a ": 1, "b, c": 0.5, "": "x"}, {"a ": None, "b, c": None, "": None}]
    write(rows, sp.write.to_csv("out.csv", delimiter))
    assert read(sp.read.from_csv("out.csv", delimiter=delimiter)) == rows


def test_with_no_header_the_first_row_gives_the_delimiter(joined):
    options = {"header": False, "columns": ["a", "b"]}
    assert read(csv_reader(joined, save("1.csv", "1;x"), **options)) == [{"a": 1, "b": "x"}]
    with pytest.raises(DataError, match="delimiter=',' or delimiter=';'"):
        read(csv_reader(joined, save("2.csv", "1,5;2\n"), **options))


@pytest.mark.parametrize("chunk", [3, 4, 1 << 21])
def test_utf16_is_continued_where_it_was_left(chunk, monkeypatch):
    monkeypatch.setattr(Csv, "chunk", chunk)
    save("in.csv", 'a;b\r\n1;"😀\n\u0a0a"\r\n2;x'.encode("utf-16"))
    reader = sp.read.from_csv("in.csv")
    assert read(reader, checkpoint="ck") == [{"a": 1, "b": "😀\n\u0a0a"}, {"a": 2, "b": "x"}]
    append("in.csv", "\r\n3;y\r\n".encode("utf-16-le"))
    assert read(reader, checkpoint="ck") == [{"a": 3, "b": "y"}]
    with pytest.raises(ConnectorError, match=r"cannot append to in\.csv: it is UTF-16"):
        write([{"a": 4, "b": "z"}], sp.write.to_csv("in.csv", ";", mode="append"))


def test_payloads_are_read_alike():
    payloads = sp.read.from_iterable([GERMAN.encode("utf-16"), GERMAN])
    assert read(payloads | sp.decode.csv(header="always")) == CLEAN * 2


@pytest.mark.parametrize(
    "option",
    [{"encoding": "klingon"}, {"encoding": "utf-32"}, {"decimal": ";"}, {"skip_rows": -1}],
)
def test_a_wrong_option_is_refused_at_once(option):
    with pytest.raises(PipelineError, match=f"{next(iter(option))}="):
        sp.read.from_csv("in.csv", **option)
