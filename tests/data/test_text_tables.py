import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hepqml import InputError, load_events


def csv(table, **options):
    return table.to_csv(**{"index": False} | options)


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[:number], line, *lines[number:]]) + "\n"


SAVED = {
    "clean": csv,
    "tabs": lambda t: csv(t, sep="\t"),
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "tabs and decimal commas": lambda t: csv(t, sep="\t", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "spaces": lambda t: "# " + csv(t, sep=" ", na_rep="nan"),
    "aligned with spaces": lambda t: t.to_string(index=False) + "  \n",
    "printed with its index": lambda t: t.to_string(),
    "line breaks in the header": lambda t: csv(t).replace("eta,nJets", '"eta\n","n\n\nJets"'),
    "space after commas": lambda t: csv(t).replace(",", ", "),
    "byte-order mark and CRLF": lambda t: "\ufeff" + csv(t, lineterminator="\r\n"),
    "mixed line ends": lambda t: csv(t).replace("\n", "\r\n", 7),
    "title": lambda t: "Muons; 2018, run B\n\n" + csv(t),
    "title from a spreadsheet": lambda t: "Muons;;;;\nRun;7;;;\n;;;;\n" + csv(t, sep=";"),
    "title as wide as the table": lambda t: "Run,7,events,40,final\n" + csv(t),
    "blank rows": lambda t: with_line(with_line(csv(t), 9, "   "), 5, "") + "\n\n",
    "rows of empty cells": lambda t: with_line(csv(t), 9, ",,,,") + ",,,,\n",
    "trailing separator": lambda t: csv(t, lineterminator=",\n"),
    "capitals": lambda t: csv(t.rename(columns=str.upper)),
    "saved index": lambda t: csv(t, index=True),
    "index saved twice": lambda t: csv(t.assign(**{"Unnamed: 0": t.index}), index=True),
    "saved index of two levels": lambda t: csv(pd.concat([t], keys=["W"]), index=True),
    "label y and decimal commas": lambda t: csv(
        t.rename(columns={"label": "y"}), sep=";", decimal=","
    ),
    "label y as true and false": lambda t: csv(t.assign(y=t.label == 1).drop(columns="label")),
    "dates with points": lambda t: csv(t.assign(day="01.05.2018"), sep=";", decimal=","),
    "labels in words": lambda t: csv(t.assign(label=np.where(t.label, "Signal", "bkg"))),
    "remarks": lambda t: csv(t.assign(remark="good; checked, twice")),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_numbers(how, table, assert_reads_as, tmp_path):
    path = tmp_path / "events [1].dat"
    path.write_bytes(SAVED[how](table).encode())
    assert_reads_as(load_events(path))


@pytest.mark.parametrize(
    "text", ["0 1 0 1 2\n1 2 3 4 5\n7 1 1 1 1\n", "a;b;c;d;e;f\n" + "1;2;3;4;5;b, tagged\n" * 3]
)
def test_a_table_is_not_taken_for_a_list_of_particles(text, tmp_path):
    (tmp_path / "t.txt").write_text(text)
    assert load_events(tmp_path / "t.txt").features.shape == (3, 5)


@pytest.mark.parametrize(
    "text",
    [
        "pt/F:eta/F:weight\n15 2.5 2\n0.35 4.5 3\n",
        "#pt eta weight\n15 2.5 2\n0.35 4.5 3\n",
        "pt eta weight\n1.5D+01 2.5D+00 2.0D+00\n3.5D-01 4.5D+00 3.0D+00\n",
    ],
)
def test_tables_of_root_gnuplot_and_fortran(text, tmp_path):
    (tmp_path / "t.dat").write_text(text)
    events = load_events(tmp_path / "t.dat")
    assert events.features.to_dict("list") == {"pt": [15, 0.35], "eta": [2.5, 4.5]}
    assert list(events.weights) == [2, 3]


def test_utf_16(table, assert_reads_as, tmp_path):
    (tmp_path / "t.txt").write_bytes(csv(table, sep="\t").encode("utf-16"))
    assert_reads_as(load_events(tmp_path / "t.txt"))


@pytest.mark.parametrize("options", [{}, {"max_events": 9}])
def test_a_flipped_bit_in_a_gzip_file_is_noticed(options, tmp_path):
    text = csv(pd.DataFrame({"x": np.arange(200_000) + 0.5})).encode()
    packed = gzip.compress(text, compresslevel=0)
    (tmp_path / "t.csv.gz").write_bytes(packed.replace(b"\n2.5\n", b"\n3.5\n", 1))
    with pytest.raises(InputError, match="CRC check failed"):
        load_events(tmp_path / "t.csv.gz", **options)


def test_a_thousands_separator_is_noticed_however_late(tmp_path, monkeypatch):
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 4096)
    (tmp_path / "t.csv").write_text("\n".join(["a;b", *["950;0,5"] * 30_000, "1.200;1"]))
    with pytest.raises(InputError, match=r"1\.200 is ambiguous"):
        load_events(tmp_path / "t.csv")


def test_any_column_can_show_that_a_comma_marks_decimals(tmp_path):
    (tmp_path / "t.tsv").write_text("x\tweight\n0,5\t1,250\n2,25\t1,500\n")
    assert list(load_events(tmp_path / "t.tsv", columns=["x"]).weights) == [1.25, 1.5]


def test_a_title_in_another_encoding_does_no_harm(table, assert_reads_as, tmp_path):
    (tmp_path / "t.csv").write_bytes(("Données\n" + csv(table.assign(by="Zoé"))).encode("cp1252"))
    assert_reads_as(load_events(tmp_path / "t.csv"))


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"index": True}])
def test_no_header(options, table, assert_reads_as, tmp_path):
    (tmp_path / "t.csv").write_text(csv(table, header=False, **options))
    assert_reads_as(load_events(tmp_path / "t.csv", label=-2, weight="-1"))


def test_the_numbers_that_pandas_gives_nameless_columns_are_no_event(table, tmp_path):
    (tmp_path / "t.csv").write_text(csv(pd.DataFrame(table.to_numpy())))
    np.testing.assert_array_equal(load_events(tmp_path / "t.csv").features, table)


def test_a_first_event_with_gaps_is_no_header(tmp_path):
    (tmp_path / "t.csv").write_text("0,1,,\n1,0,2.5,3\n0,0,1.5,2\n")
    assert len(load_events(tmp_path / "t.csv")) == 3


def test_a_lone_column_keeps_its_missing_values_but_not_its_blank_lines(tmp_path):
    (tmp_path / "t.csv").write_text('x\n1\n\n2\nNA\n""\n3\n')
    np.testing.assert_array_equal(
        load_events(tmp_path / "t.csv").features.x, [1, 2, np.nan, np.nan, 3]
    )


PACKERS = [gzip.compress, bz2.compress, lzma.compress, lambda b: pa.compress(b, "zstd", True)]


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_found_whatever_the_extension(pack, table, assert_reads_as, tmp_path):
    (tmp_path / "t.csv").write_bytes(pack(csv(table).encode()))
    assert_reads_as(load_events(tmp_path / "t.csv"))


def test_zip(table, assert_reads_as, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("training.csv", csv(table))
    assert_reads_as(load_events(tmp_path / "t.zip"))


@pytest.mark.parametrize("pack", PACKERS)
def test_a_truncated_archive_is_refused(pack, tmp_path):
    packed = pack(csv(pd.DataFrame(np.random.default_rng(0).random((9000, 3)))).encode())
    (tmp_path / "t.z").write_bytes(packed[:-20])
    with pytest.raises(InputError, match=r"t\.z.*(?i:truncated)"):
        load_events(tmp_path / "t.z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n\n", "blank"),
        ("a,b\n", "no row of numbers"),
        ("Dear reader,\nthis is a letter.\n", "no row of numbers"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9\n1,2", "line 5"),
        ("a,b,c\n1,2\n4,5,6\n7,8,9\n1,2,3\n", "line 2"),
        ("a,b,c\n1,2,3,4\n4,5,6\n7,8,9\n1,2,3\n", "line 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "header on line 1 has 2"),
        ("a,b,c\n#DIV/0!,2,3\n4,5,6\n7,8,9\n", "column a holds '#DIV/0!'"),
        (",a,b\n0,x,3\n1,5,6\n2,8,9\n", "column a holds 'x'"),
        ("x,2,3\n4,5,6\n7,8,9\n", "holds 'x'"),
        ("a,b\n20 GeV,1\n30 GeV,2\n", "'20 GeV'"),
        ('a,b\n"1,200",1.5\n950,2.5\n', "1,200 is ambiguous"),
        ("a;b\n1.200;1,5\n950;2,5\n", "1.200 is ambiguous"),
        ("a;b\n1.25;1\n1,5;2\n", "both 1,5 and 1.25"),
        ("0,1,2\n4,5,6\n7,8,9\n", "line 1 is ambiguous"),
        ("x\n1,5\n2,5\n", "line 1 is ambiguous"),
        ("a,a\n1,2\n", "more than one column is named a"),
        ("a  b\n1  2\n11  \n" + "10 3\n" * 9, "line 3"),
        ('a,weight\n1.5,"1,200"\n2.5,950\n', "1,200 is ambiguous"),
        ("a,y\n1,0\n2,\n3,1\n", "no value in the label"),
        ("a,label\n1,0\n2,1\n3,2\n", "two values.* 0, 1, 2"),
        ("a,label\n1,0\n2,1\n3,-1\n", "two values"),
        ("a,label\n1,0\n2,\n", "no value in the label"),
        ("a,weight\n1,1\n2,\n", "weight.*row 1"),
        (b"\x89PNG\r\n\x1a\n\0\0", "begins with.*PNG"),
    ],
)
def test_faults_are_named(text, message, tmp_path):
    (tmp_path / "bad.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=rf"bad\.csv: .*({message})"):
        load_events(tmp_path / "bad.csv")


def test_what_comes_late_in_a_long_file_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 4096)
    lines = ["a;b", *(f"{i};0,5" for i in range(30_000)), "  ", ";", "0,25;", "n/a;1"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    events = load_events(tmp_path / "t.csv", columns=["a"])
    np.testing.assert_array_equal(events.features.a, [*range(30_000), 0.25, np.nan])
    assert "not counted as events: 1" in events.origins[0].notes[0]

    (tmp_path / "u.csv").write_text("\n".join(["a,b", *["1,2"] * 30_000, "3,oops"]))
    with pytest.raises(InputError, match=r"line 30002.*oops"):
        load_events(tmp_path / "u.csv")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(2, 30), st.integers(2, 5)),
    dialect=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|."]),
    title=st.sampled_from(["", "Selected events\n", "Run 2\n\n"]),
    header=st.booleans(),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_any_dialect_gives_back_the_numbers(
    tmp_path_factory, seed, shape, dialect, title, header, end
):
    random = np.random.default_rng(seed)
    values = random.normal(size=shape) * 10.0 ** random.integers(-6, 6, shape[1])
    values[:, 1:][random.random((shape[0], shape[1] - 1)) < 0.1] = np.nan
    values[-1] = np.nan_to_num(values[-1], nan=0.5)
    frame = pd.DataFrame(values).add_prefix("x")
    text = title + csv(frame, sep=dialect[0], decimal=dialect[1], header=header)
    path = tmp_path_factory.mktemp("dialect") / "t.txt"
    path.write_bytes(text.replace("\n", end).encode())
    np.testing.assert_array_equal(load_events(path).features, values)


@pytest.mark.parametrize("note", ["x|1", "x;1", "x 1"])
def test_another_delimiter_inside_a_text_column_does_not_split_the_table(note, tmp_path):
    table = pd.DataFrame({"a": [1.5, 2.5, 3.5], "b": [0.25, 0.5, 4.0]})
    (tmp_path / "notes.csv").write_text(csv(table.assign(note=note)))
    pd.testing.assert_frame_equal(load_events(tmp_path / "notes.csv").features, table)
