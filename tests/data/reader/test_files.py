"""One small log, saved in every way that people save it, must always read the same."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import valuekm as vk
from valuekm.core.keywords import as_flags
from valuekm.data.reader.tables import open_table

NAMES = ["customer", "date", "amount", "country"]
IDS = ["007", "7", "#1001", "Total", "NA"]
DAYS = [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 2, 29)]
DAYS += [dt.date(2024, 3, 5), dt.date(2024, 12, 13)]
AMOUNTS = [1234.5, 19.99, -30.0, 1_000_000.0, 0.25]
TOTAL = 1_001_224.74
COUNTRIES = ["Österreich", "NA", "Côte d’Ivoire", "Korea, South", "NA"]


def rows(date=str, amount=str):
    cells = zip(IDS, map(date, DAYS), map(amount, AMOUNTS), COUNTRIES, strict=True)
    return [list(row) for row in cells]


def text(body=None, *, names=NAMES, above=(), below=(), sep=",", end="\n", **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=sep, lineterminator=end, **dialect)
    writer.writerows([*above, names, *(body or rows()), *below])
    return out.getvalue()


def dated(form):
    return text(rows(date=lambda day: day.strftime(form)))


def grouped(amount, thousands, mark):
    return f"{amount:,.2f}".translate({ord(","): thousands, ord("."): mark})


def priced(show, sep=","):
    return text(rows(amount=show), sep=sep)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def open_document(cells):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in cells
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="Orders">{body}</table:table>',
        }
    )


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def locked(archive):
    """The archive with the flag that says its file has a password."""
    flag = archive.index(b"PK\x01\x02") + 8
    return archive[:flag] + b"\x01" + archive[flag + 1 :]


def parquet(**changes):
    columns = dict(zip(NAMES, [IDS, DAYS, AMOUNTS, COUNTRIES], strict=True)) | changes
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, row_group_size=2)
    return out.getvalue()


def same(value):
    return value


TYPED = [NAMES, *rows(same, same)]
TITLE = [["Orders, 2024; all shops"], ["Exported by:", "Ana"], []]
FORMS = {
    "clean": text(),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "sep line": "sep=;\n" + text(sep=";"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "space after separator": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "separator ends every line": text().replace("\n", ",\n"),
    "separator ends the header": text().replace("\n", ",\n", 1),
    "separator ends the rows": text([[*row, ""] for row in rows()]),
    "pandas index": text([[i, *row] for i, row in enumerate(rows())], names=["", *NAMES]),
    "line break in a cell": text([[*row, "a\nb"] for row in rows()], names=[*NAMES, "note"]),
    "inch mark in a cell": text([[*r, "5x"] for r in rows()], names=[*NAMES, "n"]).replace(
        "x", '"'
    ),
    "spaces": text(sep=" "),
    "spaces that line up": text(sep=" ", quoting=csv.QUOTE_ALL, end="  \n  ").replace(
        '" "', '"   "'
    ),
    "title over spaces": text(sep=" ", above=[["Orders"], []]),
    **{
        f"R's row names with {sep!r}": text(
            [[str(i), *row] for i, row in enumerate(rows(amount=same), 1)],
            sep=sep,
            quoting=csv.QUOTE_NONNUMERIC,
        )
        for sep in " ,\t"
    },
    "bare row names": text([[f"r{i}", *row] for i, row in enumerate(rows())], sep="\t"),
    "codes under the names": text(
        [NAMES, ["CDE_ID:", "CDE_ID:2003301", *["CDE_ID:"] * 2], *rows()]
    ),
    "questions under the names": text(
        [
            ["Who?", "When,\nroughly?", "1. How much?", "Where?"],
            ['{"ImportId":"QID1"}'] * 4,
            *rows(),
        ]
    ),
    "comments as wide as the table": text(
        above=[
            ["#Who", "Date", "Amount", "Country"],
            ["#STRING", *["NUMBER"] * 3],
            ["#1", 1, 1, 1],
        ],
        sep="\t",
    ),
    "units under the names": text([["", "", "$", ""], *rows()]),
    "joined files": text(rows()[:2]) + text(rows()[2:]),
    "joined files with BOMs": "".join(
        "\ufeff" + text(part, quoting=csv.QUOTE_ALL) for part in (rows()[:2], rows()[2:])
    ),
    "very long cell": text([[*row, "a\n" * 300_000] for row in rows()], names=[*NAMES, "note"]),
    "JSON lines": "\n\n".join(json.dumps(dict(zip(NAMES, row, strict=True))) for row in rows()),
    "JSON array": json.dumps(
        [dict(zip(NAMES, r, strict=True)) for r in rows(lambda d: f"{d}T23:30:00-08:00", same)],
        indent=2,
    ).encode("utf-8-sig"),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text(sep="\t", end="\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + text()).encode("utf-16-be"),
    "cp1252": text().encode("cp1252"),
    "decomposed accents": text().replace("Ö", "O\u0308"),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 2),
    "no last line end": text().rstrip(),
    "gzip": gzip.compress(text().encode()),
    "gzip of UTF-16": gzip.compress(text().encode("utf-16")),
    "zip": zipped({"orders.csv": text()}),
    "zip of a Mac's folder": zipped(
        {"a/": "", "a/.DS_Store": "x", "a/orders.csv": text(), "__MACOSX/a/._orders.csv": "x"}
    ),
    "zip of a workbook": zipped({"orders.xlsx": workbook(Orders=TYPED)}),
    "title": text(above=TITLE),
    "title over semicolons": text(above=TITLE, sep=";"),
    "padded title": text(above=[["Orders", "", "", ""], [""] * 4]),
    "two header rows": text(above=[["Who", "", "What", ""]]),
    "empty rows": text([*rows()[:2], [], [""] * 4, *rows()[2:]], below=[[], [""] * 4]),
    "line of spaces": text([*rows()[:2], ["  "], *rows()[2:]]),
    "totals": text(below=[["Total", "", TOTAL, ""]]),
    "totals with no label": text(below=[["", "", TOTAL, ""]]),
    "totals labelled among the dates": text(below=[[], ["", "Grand total:", "$1,001,225", ""]]),
    "short totals": text(below=[["TOTAL", TOTAL]]),
    "totals and mean": text(below=[["Sum", "", TOTAL, ""], ["Average", "", TOTAL / 5, ""]]),
    "totals on top": text([["Total", "", TOTAL, ""], *rows()]),
    "totals and footnote": text(below=[["Total", "", TOTAL, ""], [], ["Source: the shop"]]),
    "code fence": text(above=[["```csv"]], below=[["```"]]),
    "row count": text(below=[["(5 rows)"]]),
    "header case and spaces": text(names=[" Customer", "DATE ", "Amount", "Country"]),
    "spaces around cells": text([[f" {cell} " for cell in row[:3]] + row[3:] for row in rows()]),
    "decimal commas": priced(lambda a: grouped(a, "", ","), ";"),
    "decimal commas in quotes": priced(lambda a: grouped(a, "", ",")),
    "thousands commas": priced(lambda a: grouped(a, ",", ".")),
    "thousands points": priced(lambda a: grouped(a, ".", ",") + " €", ";"),
    "thousands spaces": priced(lambda a: grouped(a, "\u202f", ","), ";"),
    "Swiss": priced(lambda a: "CHF " + grouped(a, "’", ".")),
    "dollars": priced(lambda a: "-" * (a < 0) + f"${abs(a):,.2f}"),
    "brackets": priced(lambda a: f"(£{-a:,.2f})" if a < 0 else f"£{a:,.2f}"),
    "minus last": priced(lambda a: f"{-a}-" if a < 0 else a),
    "minus sign": priced(lambda a: str(a).replace("-", "−")),
    "exponents": priced(lambda a: f"{a:.8E}"),
    **{
        form: dated(form)
        for form in [
            "%Y-%m-%d 23:30:00",
            "%Y-%m-%dT00:30:00.123456789Z",
            "%Y-%m-%dT23:30:00-08:00",
            "%Y-%m-%d 00:30:00 +1300",
            "%Y-%m-%d 23:30:00 UTC",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d/%m/%Y",
            "%d.%m.%Y 23:30",
            "%d.%m.%y",
            "%m/%d/%Y 11:30 PM",
            "%m/%d/%y",
            "%d-%b-%y",
            "%d%b%Y:23:30:00",
            "%B %d, %Y",
            "%a, %d %b %Y 23:30:00 GMT",
        ]
    },
    "mixed offsets": text(rows(date=lambda day: f"{day}T23:30:00-{day.month:02}:00")),
    "workbook": workbook(Orders=TYPED),
    "workbook of text": workbook(Orders=[NAMES, *rows(lambda d: f"{d:%d.%m.%Y}")]),
    "workbook with title and totals": workbook(
        Orders=[*TITLE, *TYPED, [], ["Total", None, TOTAL]], Notes=[["Ask Ana"]], Empty=[]
    ),
    "workbook off the corner": workbook(Orders=[[], [], *([None, *row] for row in TYPED)]),
    "workbook with some numbers as text": workbook(
        Orders=[NAMES, *rows(same, lambda a: "1.234,50" if a == 1234.5 else a)]
    ),
    "OpenDocument": open_document([NAMES, *rows()]),
    "Parquet": parquet(),
    "Parquet of float32": parquet(amount=pa.array(AMOUNTS, pa.float32())),
    "Parquet of decimals": parquet(amount=pa.array(map(str, AMOUNTS)).cast(pa.decimal128(12, 2))),
    "Parquet with a zone": parquet(date=pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="orders.dat"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def assert_is_the_log(table):
    assert table.ids("customer").to_pylist() == IDS
    assert table.dates("date").astype("datetime64[D]").tolist() == DAYS
    assert table.numbers("amount").tolist() == AMOUNTS
    codes, labels = table.groups(["country"])
    assert [labels[code] for code in codes] == COUNTRIES


def skipped(table):
    return {line.item: line.count for line in table.audit}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file_by_path_and_through_read(form, save):
    path = save(FORMS[form])
    direct, frame = open_table(path, NAMES), vk.read(path)
    assert_is_the_log(direct)
    assert_is_the_log(open_table(frame))
    assert open_table(frame).audit == direct.audit
    assert frame[direct.find("amount")].tolist() == pytest.approx(AMOUNTS)


@pytest.mark.parametrize(
    ("form", "lines"),
    [
        ("clean", {}),
        ("title", {"title rows": 2}),
        ("empty rows", {"empty rows": 4}),
        ("totals and footnote", {"empty rows": 1, "totals rows": 1, "footnote rows": 1}),
        ("bare row names", {"row names": 5}),
        ("codes under the names", {"extra header rows": 2}),
        ("comments as wide as the table", {"title rows": 3}),
        ("joined files", {"repeated header rows": 1}),
        ("cp1252", {"characters read as Windows-1252": 3}),
        (
            "workbook with title and totals",
            {"other sheets": 2, "title rows": 2, "empty rows": 1, "totals rows": 1},
        ),
    ],
)
def test_whatever_is_skipped_is_in_the_audit(form, lines, save):
    assert skipped(open_table(save(FORMS[form]), NAMES)) == lines


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        ("id,date,amount\na,2024-01-01,10\nb,2024-01-02,10\nTotal,2024-01-03,20\n", 3),
        ("id,date,amount\na,01.01.2024,10\nb,02.01.2024,10\nTotal,13.01.2024,20\n", 3),
        ("id,date,amount\na,2024-01-01,10\nb,2024-01-02,10\n,2024-01-03,20\n", 3),
        ("id,date,amount\nTotal,2024-01-01,20\nb,2024-01-02,10\nc,2024-01-03,10\n", 3),
        ("id,days,died\na,4,1\nb,5,1\nTotal,7,0\n", 3),
        ("id,days,died\na,4,1\nb,5,0\nTotal,9,1\n", 2),
        ("id,days,died\n1,4,1\n2,5,1\nMean,4.5,1\n", 2),
        ("id,days,died\n1,4,1\n2,5,1\n3,9,\n", 3),
        ("id,days,died\n1,4,1\n2,5,1\n,9,2\n", 2),
        ("days,died,surgery\n4,1,Total\n5,0,Partial\n9,1,Total\n", 3),
        ("days,died,note\n4,1,\n5,0,\n7,1,count was low\n", 3),
        ("days,died\n1,1\n2,1\n3,0\n6,1\n", 4),
        ("days,died\n1,1\n2,1\n3,0\n6,2\n", 3),
        ("id,arm\na,A\nb,B\nTotal,A\n", 3),
        ("id,arm\nAnn Lee,A\nBo Ek,B\nCy Po,\n", 3),
        ("id\na\nb\nTotal\n", 3),
        ("id,days,cost\na,[Unknown],[Unknown]\nb,4,5\nc,6,7\n", 3),
        ("id,days,cost,arm\na,lost,lost,A\nb,4,5,A\nc,6,7,B\n", 3),
    ],
)
def test_a_row_is_a_total_by_its_content_and_not_by_its_name(content, kept, save):
    assert len(open_table(save(content))) == kept


def test_a_total_is_seen_when_its_label_is_in_a_column_that_is_not_asked_for(save):
    path = save("days,died,id\n4,1,a\n5,0,b\n6,0,c\n15,1,Total\n")
    assert open_table(path, ["days", "died"]).numbers("days").tolist() == [4, 5, 6]


def test_messages_give_the_row_that_a_spreadsheet_shows(save):
    cells = [["Title"], [], ["id", "amount"], ["a", 1], [], ["b", "ten"]]
    as_text = "\n".join(",".join(map(str, row)) for row in cells)
    for content in (as_text, workbook(Orders=cells)):
        table = open_table(save(content), ["id", "amount"])
        for part in (table, table.take([1])):
            with pytest.raises(vk.DataError, match=r'"amount" has text .*: row 6 \("ten"\)'):
                part.numbers("amount")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file is empty"),
        ("\n \n", "file is empty"),
        ("id,amount\n", "no rows"),
        ("id,amount", "no rows"),
        ("Orders\n\nid,ammount\na,1\n", 'No column "amount". Did you mean "ammount"'),
        ("id,amount,amount\na,1,2\n", '2 columns answer to "amount"'),
        ("id,Amount,AMOUNT\na,1,2\n", '2 columns answer to "amount"'),
        ("id,amount\na,1\nb,1,250\nc,3\n", "header has 2 cells, but row 3 has 3"),
        ("id,amount\na,1,5\nb,2,5\n", "header has 2 cells, but row 2 has 3"),
        ("id,amount,note\na,1,\nb,1,250,\nc,3,\n", "row 3 has 4"),
        ("id,amount,note\na,1,x\nb,2,y\nc,3", "row 4 has 2"),
        ("id,amount,note\na,1,\nb,2\nc,3,z\n", "row 3 has 2"),
        ("id,amount,note\na,1,x\nSpain\nc,3,z\n", "row 3 has 1"),
        ("id amount note\na 1 x\nb 2\nc 3 z\n", "row 3 has 2.*write NA"),
        ("id,amount\n1,1,5\n2,2,5\n", "header has 2 cells, but row 2 has 3"),
        ("id,amount\na,ten\nb,2\nc,3\n", r'row 2 \("ten"\)'),
        ('{"id": 1, "amount": 2}\n{"id": 2, "am', "Line 2 is not valid JSON"),
        ('{"id": 1, "amount": 2}\n\n{"id": 2, "amount": "ten"}', r'row 3 \("ten"\)'),
        ("id,amount,note\na,1\nb,2,500,y\n", "row 3 has 4"),
        ('id,amount,note\na,1,"x\nb,2,y\nc,3,z\n', "quote in row 2"),
        ('id,amount,note\na,1,"x\nb,2,"y\nc,3,z\n', "quote in row 2"),
        (gzip.compress(b"id,amount\n" + b"a,1\n" * 99)[:-12], "cannot be read"),
        ('"id","amount"\n"a","25"\n"b","2', "quote in row 3"),
        ('id,amount\ra,25\rb,"2', "quote in row 3"),
        (zipped({"a.csv": "id,amount\na,1", "b.csv": "id,amount\nb,2"}), "several files, unpack"),
        (zipped({"a.csv": "id,amount\na,1"})[:-30], "is damaged"),
        (zipped({"a.csv": "id,amount\na,1"}).replace(b"a.csv", b"a.csvxx", 1), "is damaged"),
        (locked(zipped({"a.csv": "id,amount\na,1"})), "has a password"),
        (bz2.compress(b"id,amount\na,1\n"), "If it is compressed"),
        (parquet()[:-20], "cannot be read"),
        (workbook(A=TYPED)[:-99], "cannot be opened as a workbook"),
        (workbook(A=[]), "sheet is empty"),
        (workbook(A=[["id", "amount"], ["a", "#REF!"]]), r'row 2 \("#REF!"\)'),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r\x81\x8d", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(content, message, save):
    with pytest.raises(vk.DataError, match=message):
        open_table(save(content), ["id", "amount"]).numbers("amount")


@pytest.mark.parametrize("end", ["\n", "\r\n", ""])
def test_typed_rows_may_leave_off_their_empty_last_cells(save, end):
    typed = "mouse,treated,died\n1,2025-01-01\n2,2025-01-01,2025-01-11\n\n3,2025-01-05" + end
    curves = vk.kaplan_meier(save(typed), start="treated", end="died", as_of="2025-02-01")
    assert curves.at([10]).estimate[0] == pytest.approx(2 / 3)
    assert curves.audit.set_index("item")["count"]["short rows"] == 2
    assert "See row 2, 5." in str(curves)


def test_paths_that_hold_no_table_are_refused(tmp_path, save):
    save("id\n1\n")
    for path, message in [
        (tmp_path / "absent.csv", "No file"),
        (tmp_path, "is a folder"),
        ("https://shop.invalid/orders.csv", "is a URL"),
    ]:
        with pytest.raises(vk.DataError, match=message):
            open_table(path)


def first_day(table):
    return str(table.dates("x")[0].astype("datetime64[D]"))


def first_number(table):
    return table.numbers("x")[0]


def labels(table):
    return table.groups(["x"])[1]


TWO_SHEETS = workbook(Jan=[["x", "y"], [1, 0]], Feb=[["x", "y"], [2, 0]])


@pytest.mark.parametrize(
    ("content", "look", "option", "value", "expected"),
    [
        ("x\n01/02/2024\n", first_day, "date_format", "%d/%m/%Y", "2024-02-01"),
        ("x\n01/02/2024 10:00\n", first_day, "date_format", "%m/%d/%Y", "2024-01-02"),
        ("x\n05.01.24\n", first_day, "date_format", "%y.%m.%d", "2005-01-24"),
        ("x\n45322\n", first_day, "date_format", "excel", "2024-01-31"),
        ("x\n157766400\n", first_day, "date_format", "unix", "1975-01-01"),
        ("x\n157766400000\n", first_day, "date_format", "unix", "1975-01-01"),
        ("x\n1022024\n", first_day, "date_format", "%d%m%Y", "2024-02-01"),
        ("x\nMar-24\n", first_day, "date_format", "%b-%y", "2024-03-01"),
        ("x\n1.250\n980\n", first_number, "decimal", ",", 1250),
        ("x\n1.250\n980\n", first_number, "decimal", ".", 1.25),
        ("x;y\n1,250;a\n", first_number, "decimal", ".", 1250),
        ("x\nUK\nuk \nUK\n", labels, "labels", "merge", ("UK",)),
        ("x\nUK\nuk \nUK\n", labels, "labels", "keep", ("UK", "uk")),
        (TWO_SHEETS, first_number, "sheet", "feb", 2),
        (TWO_SHEETS, first_number, "sheet", 1, 1),
        (TWO_SHEETS, first_number, "sheet", "2", 2),
        ("x\n日本、\n".encode("shift_jis"), labels, "encoding", "shift_jis", ("日本、",)),
        ("x\nUK\n".encode("utf-16-le"), labels, "encoding", "utf-16-le", ("UK",)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_option_that_a_refusal_names_settles_it(content, look, option, value, expected, save):
    path = save(content)
    for unsettled in (lambda: path, lambda: vk.read(path)):
        with pytest.raises(vk.DataError, match=rf"vk\.read\(data, {option}="):
            look(open_table(unsettled(), ["x"]))
    with as_flags(), pytest.raises(vk.DataError, match=f"Pass --{option.replace('_', '-')} "):
        look(open_table(path, ["x"]))
    frame = vk.read(path, **{option: value})
    handled = pickle.loads(pickle.dumps(frame.iloc[:].copy()))
    for data in (frame, handled):
        assert look(open_table(data, ["x"])) == expected


def test_a_merged_label_spans_its_rows_and_a_merged_amount_counts_once(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], [None, "arm", "amount", "id"], [None, "A", 5, 1], [None, None, None, 2]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.active.merge_cells("C3:C4")
    book.save(tmp_path / "mice.xlsx")
    table = open_table(tmp_path / "mice.xlsx")
    assert table.values("arm").tolist() == ["A", "A"]
    assert np.nansum(table.numbers("amount")) == 5
    assert skipped(table) == {"merged cells": 1}


def test_the_named_columns_choose_the_sheet(save):
    path = save(workbook(Roster=[["customer", "arm"], ["7", "A"]], Orders=TYPED))
    assert_is_the_log(open_table(path, NAMES))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decimal": ";"}, "No decimal"),
        ({"labels": "marge"}, 'Did you mean "merge"'),
        ({"encoding": "klingon"}, "No encoding"),
        ({"encoding": "ascii"}, "not in the encoding"),
        *[({"date_format": f}, "strptime codes") for f in ("DD/MM/YYYY", "%d/%M/%Y", "%m%m%Y")],
        ({"sheet": "Orders"}, "not a workbook"),
    ],
)
def test_a_wrong_keyword_is_refused(options, message, save):
    with pytest.raises(vk.DataError, match=message):
        vk.read(save(text()), **options)


def test_read_converts_what_can_only_be_numbers_or_dates(save):
    frame = vk.read(save("n;day;month;version;id\n1,5;31.01.2024;2024-01;1.10;1.2E+11\n"))
    assert frame.iloc[0, :3].tolist() == [1.5, pd.Timestamp("2024-01-31"), "2024-01"]
    with pytest.raises(vk.DataError, match="rounded"):
        open_table(frame).ids("id")


def test_read_settles_a_dataframe_without_changing_it():
    mine = pd.DataFrame({"x": ["1.250", "980"]}, index=["a", "b"])
    assert vk.read(mine, decimal=",")["x"].to_dict() == {"a": 1250, "b": 980}
    assert (mine["x"].tolist(), mine.attrs) == (["1.250", "980"], {})


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "shop": ["a", "b"]}), tmp_path, ["shop"])
    assert vk.read(tmp_path).to_dict("list") == {"x": [1, 2], "shop": ["a", "b"]}


def test_one_late_cell_counts_in_a_file_of_many_blocks(save):
    count = 250_000
    path = save("id,amount\n" + "17,20\n" * count + "017,19.99\n")
    table = open_table(path, ["id", "amount"])
    assert table.ids("id").unique().to_pylist() == ["17", "017"]
    assert np.array_equal(table.numbers("amount"), [20] * count + [19.99])


def test_a_clean_file_loads_no_library_for_messy_ones(save):
    code = (
        "import sys, valuekm; valuekm.read(sys.argv[1]);"
        "print(*{'bs4', 'clevercsv', 'pyreadstat', 'python_calamine'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, save(text())], capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"")


@pytest.mark.parametrize(
    "content", ["full name\nAnn Lee\nBo Ek\n", "day of order\n31 Jan 2024\n1 Feb 2024\n"]
)
def test_spaces_within_a_single_column_part_nothing(content, save):
    assert vk.read(save(content)).columns.tolist() == content.splitlines()[:1]


def test_json_keeps_long_ids_beside_gaps_and_names_nested_fields(save):
    table = open_table(save('{"who": {"id": 9007199254740993}, "x": 5}\n{"x": "7.50"}'))
    assert table.ids("who.id").to_pylist() == [9007199254740993, None]
    assert table.numbers("x").tolist() == [5, 7.5]


@pytest.mark.parametrize(
    ("rows", "regions"),
    [
        ('1,"EU"\n2,NA\n3,"NA"\n"",""\n4,""\n', ["EU", None, "NA", None]),
        ("1,EU\n2,NA\n3,NA\n4,\n", ["EU", "NA", "NA", None]),
        ('1,"EU, North"\n2,NA\n3,SA\n4,\n', ["EU, North", "NA", "SA", None]),
    ],
)
def test_a_bare_na_is_missing_only_where_words_are_quoted(tmp_path, rows, regions):
    path = tmp_path / "regions.csv"
    path.write_text('"id","region"\n' + rows)
    assert vk.read(path)["region"].fillna("?").tolist() == [region or "?" for region in regions]


def test_quotes_that_only_guard_commas_leave_na_a_label(tmp_path):
    path = tmp_path / "regions.csv"
    path.write_text('id,region,amount\n1,NA,"1,200.50"\n2,NA,"1,300.50"\n')
    assert vk.read(path)["region"].tolist() == ["NA", "NA"]
