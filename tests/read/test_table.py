import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.read import delimited, json_records
from tests.support.formats import flat_picture, write_folder

TABLE = "name,dose,count,label\nann,1.5,1200,ill\nbob,-0.25,7,well\ncy,3,0,ill\n"
ROWS = [("ann", 1.5, 1200, 0), ("bob", -0.25, 7, 1), ("cy", 3, 0, 0)]
RECORDS = [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return fl.read.table(tmp_path / name, **options)

    return write_and_read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 16)
    monkeypatch.setattr(json_records, "_BLOCK_CHARACTERS", 16)


def values(dataset):
    return {
        name: [np.asarray(row[place]).tolist() for row in dataset]
        for place, name in enumerate(dataset.columns)
    }


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r").replace(",", "|"),
        TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        TABLE.replace(",", "\t").replace(".", ","),
        TABLE.replace("1200", '"1,200"'),
        TABLE.replace("1.5", '"1,5"').replace("-0.25", '"\u22120,25"'),
        TABLE.replace(",", ", ").replace("ann", '"ann"'),
        "Trial 7,,,\nExported today, by hand\n\n" + TABLE + ",,,\n\n",
        "# a, b, c, d\n" + TABLE,
        "# " + TABLE,
        "Doses, counts, and names, by day\n" + TABLE,
        TABLE.replace("\n", ",\n"),
        TABLE + "Total,4.25,1207,\n",
        TABLE + "TOTAL:,,,",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert [tuple(row) for row in read(text)] == ROWS


@pytest.mark.parametrize(
    "end", ["Summe,6,9", "Total (3),6,", "All,6,9", ",6,9", "Average,2,3", "Total,6,9\nMean,2,3"]
)
def test_closing_sums_and_means_are_no_samples(read, end):
    assert read(f"name,x,y\na,1,2\nb,2,3\nc,3,4\n{end}\n").column("name").tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "rows", ["good,1,2|poor,3,4|average,2,2", "average,1,2|poor,3,4|average,2,3", "a,1,0|b,0,1|,1,1"]
)
def test_a_last_sample_may_look_like_a_summary(read, rows):
    assert len(read("name,x,y\n" + rows.replace("|", "\n"))) == 3


def test_a_firm_may_be_called_total(read):
    assert read("firm,value\nShell,5\nBP,3\nTotal,4\n").column("value").tolist() == [5, 3, 4]


@settings(max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.text('ab ,;"\né'), st.integers(-99, 99)), min_size=1, max_size=8))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows):
    rows = [(f"x{text}", number) for text, number in rows]
    file = io.StringIO()
    csv.writer(file).writerows([("text", "number"), *rows])
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes(file.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_CHARACTERS", 16)
        assert [tuple(row) for row in fl.read.table(path)] == rows


@pytest.mark.usefixtures("small_blocks")
def test_a_late_row_widens_its_column(read):
    assert values(read("a,b,c\n" + "1,1.50,1\n" * 9 + "0.5,x,007\n")) == {
        "a": [1] * 9 + [0.5],
        "b": ["1.50"] * 9 + ["x"],
        "c": ["1"] * 9 + ["007"],
    }
    records = [{"a": 1, "b": [], "c": "x"}] * 5 + [{"a": "one", "b": [2], "d": 2**60 + 1}]
    for text in ("\n".join(map(json.dumps, records)), json.dumps(records, indent=1)):
        assert values(read(text, "a.json")) == {name: [row.get(name) for row in records] for name in "abcd"}


def test_codes_and_long_ids_stay_text(read):
    text = "zip,hex,id,near,year\n01234,0x1F,12345678901234567890123,1e500,2020\n"
    assert tuple(read(text, text=["year"])[0]) == (
        "01234",
        "0x1F",
        "12345678901234567890123",
        "1e500",
        "2020",
    )


def test_quotes_in_tab_separated_text_are_text(read):
    assert values(read('a\tb\n"He said\t1\nno" twice\t2\n', "a.tsv")) == {
        "a": ['"He said', 'no" twice'],
        "b": [1, 2],
    }


@pytest.mark.parametrize(
    "rows",
    [
        "great film,positive|dull,negative|loved it,positive",
        "cat1.jpg,cat|dog1.png,dog",
        "clips/a.wav,yes|clips/b.wav,no",
        "p1.png,title|p2.png,figure|p3.png,title",
        "ham,See you soon|spam,Win a prize now|ham,Ok",
        "0a1b2c3d4e,rust|ffe01b22c9,scab",
        "img_001,cat|img_002,dog",
        "2024-01-03,rain|2024-01-04,sun",
        "https://a.org/x,news|https://b.org,shop",
        "5.1,3.5,setosa|4.9,3.0,setosa",
        "a.jpg,3|b.jpg,4",
        "a.jpg|b.jpg",
        "cat|dog|cat",
    ],
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_file_without_a_header_keeps_its_first_row(read, rows, delimiter):
    rows = [row.split(",") for row in rows.split("|")]
    data = read("".join(delimiter.join(row) + "\r\n" for row in rows))
    assert data.columns == tuple(f"column_{place + 1}" for place in range(len(rows[0])))
    assert [list(map(str, row)) for row in data] == rows
    assert read("".join(delimiter.join([*row, "\n"]) for row in rows), "b.csv").columns == data.columns


@pytest.mark.parametrize(
    "rows",
    [
        "great film,positive|awful plot,negative",
        "Go.,Va !|Run!,Cours !|Stop.,Halte !",
        "The cat sat on the mat|It rained all day long",
        "5.1,3.5|4.9,3.0",
    ],
)
def test_a_first_row_that_may_be_either_needs_a_word(read, rows):
    text, width = rows.replace("|", "\n"), rows.partition("|")[0].count(",") + 1
    with pytest.raises(fl.DataError, match=r"no header, since line 1.*header="):
        read(text)
    assert (
        len(read(text, header=list("ab"[:width]))) == len(read(text, header=True)) + 1 == rows.count("|") + 1
    )


@pytest.mark.parametrize(
    "rows",
    [
        "word,tag|the,DET|word,NOUN|a,DET",
        "Home Team,Away Team|Man City,Aston Villa|Leeds United,West Ham",
        "movie review,mood|great film,positive|awful plot,negative",
        "Customer complaint,Agent reply|It broke on the first day.,We will send another.",
        "What did you like?,Why?|The food was good,It was warm|Nothing at all,It was cold",
        "photo,animal|cat1.jpg,cat|dog1.jpg,dog",
        "user.name,Sepal.Width,x1|ann.lee,3.5,1|bo.wu,3.0,2",
        "colour,legs|red,4|colour,2",
        "fruit|apple|pear",
        "Tweet content|So good|What a day this has been|I cannot wait for the weekend",
        "0,1,2|5,6,7",
    ],
)
def test_a_header_is_not_taken_for_a_row(read, rows):
    data = read(rows.replace("|", "\n"))
    assert (",".join(data.columns), len(data)) == (rows.partition("|")[0], rows.count("|"))


def test_features_are_gathered_with_nan_for_gaps(read):
    data = read("a,b,y,site\n1,NA,0,1.0\n2,0.5,1.0,1\n", features=["b", "A"], label="y", client="site")
    assert data.columns == ("x", "label", "client")
    np.testing.assert_array_equal(
        data.column("x"), np.array([[np.nan, 1], [0.5, 2]], np.float32), strict=True
    )
    np.testing.assert_array_equal(data.column("label"), np.array([0, 1]), strict=True)
    assert data.column("client").tolist() == ["1", "1"]


def test_an_ambiguous_number_is_never_guessed(read):
    with pytest.raises(fl.DataError, match=r"line 2: 'a' is '1,234'.*decimal="):
        read("a;b\n1,234;1\n", features=["a"])
    assert [read("a;b\n1,234;1\n", decimal=mark)[0].a for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)) + "\r\n",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"version": 1, "data": RECORDS}),
        json.dumps({"a": [1, 2], "b": ["x", "y"]}),
        *(pd.DataFrame(RECORDS).to_json(orient=way) for way in ("records", "columns", "split")),
    ],
)
def test_every_shape_of_json(read, text):
    assert values(read(text, "a.json")) == {"a": [1, 2], "b": ["x", "y"]}


def test_json_values_come_back_as_they_were_written(read):
    records = [
        {
            "day": "2024-01-02",
            "ids": [1, 2],
            "chat": [{"role": "user"}, {"role": "tool", "n": 1}],
            "note": None,
        },
        {"day": "a\u2028b", "ids": [3], "chat": [], "note": "x"},
    ]
    data = pickle.loads(
        pickle.dumps(read("\n".join(json.dumps(row, ensure_ascii=False) for row in records), "a.jsonl"))
    )
    assert values(data) == {name: [row[name] for row in records] for name in records[0]}
    assert data.source("ids").column.ragged


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_whole_or_refused(read, suffix, pack):
    assert [tuple(row) for row in read(pack(TABLE.encode()), f"a.csv.{suffix}")] == ROWS
    with pytest.raises(fl.DataError, match="damaged"):
        read(pack(TABLE.encode())[:-12], f"b.csv.{suffix}")


def test_many_files_are_one_table(tmp_path):
    write_folder(tmp_path, {"d/1.csv": b"a,b\n1,x\n", "d/2.csv": b"b;a\ny;2.5\nz;3\n"})
    data = fl.read.table(tmp_path / "d")
    assert values(data) == {"a": [1, 2.5, 3], "b": ["x", "y", "z"]}
    assert data.source("b").column.describe(2).endswith("2.csv, line 3")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n', "line 3.*quote left open"),
        ("a.csv", "a,b\n1,x\n\n2,y,z\n3,x\n", "line 4: 3 cells"),
        ("a.csv", "a,b,c\n1,2,3\n4,5,6\nSource: census\n", "line 4: one cell"),
        ("a.csv", "text\nhello, world\nfoo, bar\n", "line 2: 2 cells"),
        ("a.csv", "1,2\n3,4\n", "no header"),
        ("a.csv", "a,label\n1,cat\n\n2,NA\n", "line 4: the label is missing"),
        ("a.jsonl", '{"a": 1}\n{"a": 2\n', "line 2"),
        ("a.jsonl", '{"a": 1}\n{"a": 2}, {"a": 3}\n', "line 2"),
        ("a.jsonl", '{"label": 1}\n\n{"a": 2}\n', "line 3: the label is missing"),
        ("a.json", '[{"a": 1}, {"a": 2}', "ends early"),
        ("a.json", "[1, 2]", "where a row"),
        ("a.jsonl", "\n", "no rows"),
    ],
)
def test_bad_files_are_named_with_the_cause(read, name, text, cause):
    with pytest.raises(fl.DataError, match=f"{name}.*{cause}"):
        read(text, name)


def test_splits_that_lie_together_get_one_numbering(read, tmp_path):
    write_folder(tmp_path, {"train.csv": b"a,label,tags\n1,ant,x y\n2,bee,x\n3,cow,y\n"})
    assert values(read("a,label,tags\n1,cow,y\n2,ape,x\n", "test.csv"))["label"] == [2, 3]
    assert fl.read.table(tmp_path / "train.csv").classes == ["ant", "bee", "cow", "ape"]
    assert fl.read.table(tmp_path / "test.csv", label="tags").column("label").tolist() == [[0, 1], [1, 0]]


def test_images_are_found_beside_the_table_and_a_missing_one_fails_its_row(read, tmp_path):
    write_folder(tmp_path, {f"in/{level}.png": flat_picture(level) for level in (1, 2)})
    text = "file,label\nin/1.png,a\nin/3.png,b\nin/2.png,c\n"
    for data in (read(text, image="file"), read(text, image="file", missing="drop")):
        images, labels = next(iter(fl.Loader(data, 3, dtype="uint8", on_error="skip")))
        assert (images[:, 0, 0, 0].tolist(), labels.tolist()) == ([1, 2], [0, 2])


def test_a_column_named_image_is_text_where_it_names_no_file(read):
    assert values(read("image,n\nhttp://127.0.0.1:9/a.jpg,1\n")) == {
        "image_id": ["http://127.0.0.1:9/a.jpg"],
        "n": [1],
    }


@pytest.mark.parametrize(
    "resave", [str, lambda text: "Export\n\n" + text.replace(",", ";").replace("\n", "\r\n")]
)
def test_real_tables(real_data, read, resave):
    text = (real_data / "tables" / "planet.csv").read_text()
    tags = read(resave(text), label="tags")
    expected = [sorted(set(line.split(",")[1].split())) for line in text.splitlines()[1:]]
    assert (len(tags), len(tags.classes)) == (40_479, 17)
    assert [np.array(tags.classes)[row > 0].tolist() for row in tags.column("label")[::50]] == expected[::50]
    path = real_data / "tables" / "bccd_boxes.csv"
    boxes = read(
        resave(path.read_text()), "b.csv", features=["xmin", "ymin", "xmax", "ymax"], label="cell_type"
    )
    assert (
        boxes.column("x").tolist() == pd.read_csv(path)[["xmin", "ymin", "xmax", "ymax"]].to_numpy().tolist()
    )


def test_real_documents(real_data):
    folder = real_data / "documents"
    assert sum(map(len, fl.read.table(folder / "c4_demo.jsonl").column("text"))) == 737_161
    assert sum(map(bool, fl.read.table(folder / "alpaca_en_demo.json").column("input"))) == 412
    chats = fl.read.table(folder / "glaive_toolcall_en_demo.json").column("conversations")
    assert sum(turn["from"] == "human" for chat in chats for turn in chat) == 746
