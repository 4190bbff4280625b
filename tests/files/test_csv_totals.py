"""A row of totals at the end of a CSV file is not counted again."""

import gzip
from pathlib import Path

import pytest

import sp
from sp.errors import DataError, PipelineError
from sp.operators.files.csv_reader import BoundedCsv, Csv
from tests.files.following import Following
from tests.files.support import append, read, save, sifted

TEXT = "id,firm,n\n7,Total,1000.5\n8,b,234\n"
ROWS = [{"id": 7, "firm": "Total", "n": 1000.5}, {"id": 8, "firm": "b", "n": 234.0}]
WITH_TOTALS = TEXT + "Total,,1234.5"
SAVED = {
    "plain": WITH_TOTALS + "\n",
    "no newline": WITH_TOTALS,
    "empty rows after it": (WITH_TOTALS + "\n\n,,\n\n").replace("\n", "\r\n"),
    "thousands": TEXT + ',Grand total:,"1,234.50"\n',
    "currency": TEXT + "Total,,$1234.50\n",
    "German": "id;firm;n\n7;Total;1.000,5\n8;b;234\nSumme;;1.234,5\n",
    "UTF-16": (WITH_TOTALS + "\r\n\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("schema", [None, {"id": int, "firm": str, "n": float}])
@pytest.mark.parametrize(("size", "chunk"), [(1, 1 << 20), (None, 1 << 20), (None, 4)])
@pytest.mark.parametrize("form", SAVED)
def test_it_is_passed_over(form, size, chunk, schema, caplog, monkeypatch):
    monkeypatch.setattr(Csv, "chunk", chunk)
    reader = sp.read.from_csv(save("in.csv", SAVED[form]), schema, batch_size=size, name="in")
    done = sp.run(reader | sp.write.to_variable("out"), analyze=True)
    assert done.variables["out"].to_dicts() == ROWS
    assert done.report.sources["in"].complete
    assert (done.report["in"].rows_in, done.report["in"].filtered) == (3, 1)
    assert caplog.text.count("is passed over as a row of totals") == 1
    assert "read as text" not in caplog.text


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize(
    ("rows", "totals_row", "kept"),
    [
        ("a,1\nb,2\nTotal,4\n", None, [1, 2, 4]),
        ("a,1\nb,2\nTotal Energies,3\n", None, [1, 2, 3]),
        ("a,1\nTotal,1\n", None, [1, 1]),
        ("a,1\nb,2\nTotal,3\n" + "\n" * 40 + "c,6", None, [1, 2, 3, 6]),
        ("a,1\nb,2\nTotal,3\n,\n", None, [1, 2, None]),
        ("a,1\nb,2\nTotal,3\n", False, [1, 2, 3]),
        ("a,1\n" + "\n" * 40 + "b,2\nMean,1.5\n\n", True, [1, 2]),
        ("a,1\nb,2\n2 rows", True, [1, 2]),
    ],
)
def test_which_rows_are_data(rows, totals_row, kept, size, monkeypatch):
    monkeypatch.setattr(Csv, "chunk", 4)
    path = save("in.csv", "firm,n\n" + rows)
    got = read(sp.read.from_csv(path, totals_row=totals_row, batch_size=size))
    assert [row["n"] for row in got] == kept


def test_a_sum_that_may_be_rounded_needs_the_option():
    path = save("in.csv", "firm,n\na,3.33\nb,3.33\nc,3.33\nTotal,10.00\n")
    with pytest.raises(DataError, match=r"line 5: .* 10\.00 is nearly .* 9\.99; totals_row=True"):
        read(sp.read.from_csv(path))
    assert len(read(sp.read.from_csv(path, totals_row=True))) == 3


def test_broken_rows_are_still_rejected():
    save("1.csv", "firm,n\na,1\nragged\nb,2\nTotal,3\n")
    save("2.csv", "firm,n\nTotal,3,4\n")
    rows, rejected = sifted(sp.read.from_csv("*.csv"))
    assert (len(rows), rejected) == (2, [(2, b"Total,3,4"), (3, b"ragged")])


def test_the_sum_may_be_in_a_column_that_is_not_used():
    rows = "".join(f"{n},firm,2\n" for n in range(20_000))
    reader = sp.read.from_csv(save("in.csv", f"id,firm,n\n{rows}Total,,40000\n"))
    done = sp.run(reader | sp.table.select("id") | sp.write.to_variable("out"))
    assert done.variables["out"]["id"].to_list() == list(range(20_000))


@pytest.mark.parametrize(("last", "reads"), [("9,c,1", 2), ("Total,,1234.5", 3)])
def test_only_a_label_in_the_last_row_costs_a_pass(last, reads, monkeypatch):
    opened, open_source = [], BoundedCsv.open_source
    monkeypatch.setattr(BoundedCsv, "open_source", lambda *a: opened.append(a) or open_source(*a))
    read(sp.read.from_csv(save("in.csv", TEXT + last), batch_size=1))
    assert len(opened) == reads


def test_a_later_run_adds_up_the_whole_file():
    reader = sp.read.from_csv(save("in.csv", TEXT))
    assert read(reader, checkpoint="ck") == ROWS
    append("in.csv", "9,c,1\nTotal,,1235.5\n")
    assert read(reader, checkpoint="ck") == [{"id": 9, "firm": "c", "n": 1.0}]


def test_several_files_survive_a_crash_anywhere():
    save("1.csv", WITH_TOTALS)
    save("2.csv.gz", gzip.compress(b"id,firm,n\n4,a,1\n5,b,2\nTotal,,3\n\n"))
    got = sp.testing.check_runs(
        lambda folder, size: (
            sp.read.from_csv("*.csv*", batch_size=size) | sp.write.to_csv(folder / "out")
        ),
        lambda folder: Path(folder, "out").read_text(),
        batch_sizes=(1, 1000),
    )
    assert got == "id,firm,n\n7,Total,1000.5\n8,b,234.0\n4,a,1.0\n5,b,2.0\n"


@pytest.mark.parametrize("options", [{"totals_row": "no"}, {"totals_row": True, "follow": True}])
def test_an_option_that_cannot_hold_is_refused(options):
    with pytest.raises(PipelineError, match="totals_row="):
        sp.read.from_csv("in.csv", **options)


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize("form", SAVED)
def test_a_decoder_passes_over_it(form, size):
    lines = sp.read.from_file(save("in.csv", SAVED[form]), batch_size=size)
    assert read(lines | sp.decode.csv()) == ROWS


def test_a_decoder_holds_a_sum_until_it_is_known_to_be_last():
    save("1.csv", "firm,n\na,1\nb,2\nTotal,3\n,\nc,4\nTotal,10\n")
    got = sp.testing.check_runs(
        lambda folder, size: (
            sp.read.from_file("1.csv", batch_size=size)
            | sp.decode.csv({"firm": str, "n": int})
            | sp.write.to_csv(folder / "out")
        ),
        lambda folder: Path(folder, "out").read_text(),
        batch_sizes=(1, 1000),
    )
    assert got == "firm,n\na,1\nb,2\nTotal,3\n,\nc,4\n"


@pytest.mark.parametrize(("totals_row", "rows"), [(None, 2), (True, 2), (False, 3)])
def test_a_payload_and_a_data_package_are_judged_alike(totals_row, rows):
    decoded = sp.decode.csv(header="always", totals_row=totals_row)
    assert len(read(sp.read.from_iterable([WITH_TOTALS]) | decoded)) == rows
    save("in.csv", WITH_TOTALS)
    save("datapackage.json", '{"resources": [{"name": "in", "path": "in.csv"}]}')
    assert len(read(sp.read.from_datapackage(".", totals_row=totals_row))) == rows


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize("joined", [True, False])
def test_followed_files_lose_their_totals_and_reject_what_is_in_doubt(clock, joined, size):
    save("1.csv", WITH_TOTALS + "\n")
    lines = sp.read.from_file("*.csv", follow=True, batch_size=size) | sp.decode.csv()
    tables = sp.read.from_csv("*.csv", follow=True, batch_size=size)
    following = Following(clock, tables if joined else lines)
    assert following.after(10) == ROWS
    save("2.csv", "id,firm,n\n1,a,3.33\n1,b,3.33\n")
    assert len(following.after(2)) == 2
    following.unseen(lambda: append("2.csv", "1,c,3.33\nTotal,,10.00\n"), down=True)
    assert following.after(2) == [{"id": 1, "firm": "c", "n": 3.33}]
    assert following.letters == [b"Total,,10.00"]
