import pickle

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import flat_picture, write_folder

IDS = ["00123", "1e500", "abcde"]
TABLE = "user_id,image_id,class\n07,00123,5\n7,1e500,0\n07,abcde,5\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, *arguments, **options):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return fl.read.image_table(tmp_path / "a.csv", *arguments, **options)

    return write_and_read


@pytest.mark.parametrize("layout", ["{0}.jpg", "{0[0]}/{0[1]}/{0[2]}/{0}.jpg", "{0}.png", "{0}"])
def test_every_layout_of_images(tmp_path, read, layout):
    folder = write_folder(
        tmp_path / "images", {layout.format(id): flat_picture(n) for n, id in enumerate(IDS)}
    )
    dataset = pickle.loads(pickle.dumps(read(TABLE, folder)))
    assert dataset.columns == ("image", "label", "client", "image_id")
    assert dataset.column("image")[:, 0, 0, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE,
        TABLE.replace(",", ";"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", "\n\n,,\n"),
        TABLE.replace("\n", ",,\n"),
        TABLE.replace(",5", ",5.0").replace(",0\n", ",0E+00\n"),
        TABLE.replace("user_id,image_id,class", '"User ID","IMAGE_ID","Class"'),
        "Image\nExported today, by hand\n\n" + TABLE.rstrip(),
    ],
)
def test_tables_as_people_save_them(read, text):
    dataset = read(text)
    assert [tuple(row) for row in dataset] == [(5, "07", IDS[0]), (0, "7", IDS[1]), (5, "07", IDS[2])]
    assert dataset.column("label").dtype == np.int64


def test_real_landmarks(real_data):
    path = real_data / "landmarks" / "test.csv"
    dataset = fl.read.image_table(path)
    assert (len(dataset), len(set(dataset.column("label")))) == (19_526, 2025)
    assert dataset.column("image_id").tolist() == [line[:16] for line in path.read_text().splitlines()[1:]]


def test_missing_images_are_named_or_dropped(tmp_path, read):
    folder = write_folder(tmp_path / "images", {"00123.jpg": flat_picture(9)})
    with pytest.raises(fl.DataError, match=r"2 of the 3 images .*images: 1e500, abcde"):
        read(TABLE, folder)
    dataset = read(TABLE, folder, missing="drop")
    assert [(row.image[0, 0, 0], *row[1:]) for row in dataset] == [(9, 5, "07", "00123")]


def test_ids_stay_inside_the_folder(tmp_path, read):
    write_folder(tmp_path, {"outside.jpg": flat_picture(0), "images/x.jpg": flat_picture(0)})
    with pytest.raises(fl.DataError, match="2 of the 2 images"):
        read(f"image,class\n../outside,0\n{tmp_path}/outside.jpg,1\n", tmp_path / "images")


def test_named_classes_real_labels_and_other_columns(read):
    text = "photo,kind,age,note\na,dog,1.5,x\nb,cat,2,\n"
    dataset = read(text, columns={"image": "Photo", "label": "kind"})
    assert (dataset.classes, tuple(dataset[0])) == (["cat", "dog"], (1, "a", "1.5", "x"))
    assert (
        read(text, columns={"image": "photo", "label": "kind"}, classes=["ant", "cat", "dog"])[0].label == 2
    )
    assert read(text, columns={"image": "photo", "label": "age"}).column("label").tolist() == [1.5, 2]
    with pytest.raises(fl.DataError, match="line 2: the class 'dog' is not one of"):
        read(text, columns={"image": "photo", "label": "kind"}, classes=["cat"])
    with pytest.raises(fl.DataError, match=r"no column 'kinds'.*Did you mean 'kind'"):
        read(text, columns={"image": "photo", "label": "kinds"})


def test_clients_do_not_depend_on_the_order_of_rows(read):
    header, *rows = TABLE.splitlines()
    for order in (rows, rows[1:] + rows[:1]):
        assert read("\n".join([header, *order])).source("client").column.names.tolist() == ["07", "7"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (TABLE.partition("\n")[2], "no header"),
        ("image_id,class\n", "no rows"),
        ("image_id,class,Class\na,1,2\n", "'class' appears twice"),
        (TABLE + "8,x\n", "line 5: the label is missing"),
        (TABLE + "8,x,1,2\n", "line 5: 4 cells"),
        (TABLE + "8,x,N/A\n", "line 5: the label is missing"),
        (TABLE + "8,x,1.000\n", "line 5: the class '1.000' is not a plain number"),
        ("image\tlabel\na\t1,5\nb\t2,5\n", "line 2: the class '1,5' is not a plain number"),
        (TABLE + "8,x,1.5\n", "line 5: the class 1.5 is not a whole number"),
        (TABLE + '8,"x,1\n', "quote"),
        (TABLE + TABLE, "line 5: the header appears again"),
        (TABLE.encode("utf-16"), "encoding="),
        (TABLE.encode("utf-16-le"), "encoding="),
    ],
)
def test_bad_tables_are_named_with_the_cause(read, text, cause):
    with pytest.raises(fl.DataError, match=rf"a\.csv.*{cause}"):
        read(text)
