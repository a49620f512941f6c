import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

import feedline as fl
from tests.support.formats import flat_picture, write_folder


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            content = base64.b64decode(dict(attributes)["src"].partition(",")[2])
            self.pictures.append(np.asarray(Image.open(io.BytesIO(content))))

    def handle_data(self, data):
        self.texts.append(data)


def test_one_line_says_what_each_column_holds():
    dataset = fl.from_arrays(image=np.zeros((1200, 8, 8, 3), np.uint8), note=["a"] * 1200)
    dataset = dataset.with_column("label", np.arange(1200) % 4, ["cat", "\x1b[2J", "dog", "eel"])
    assert repr(dataset) == (
        r"Dataset(1,200 rows; image: uint8 8x8x3; note: text; label: int64, 4 classes (cat, \x1b[2J, dog, ...))"
    )


def test_a_notebook_shows_rows_of_the_view_with_class_names():
    images = np.arange(0, 200, 10, dtype=np.uint8).repeat(4).reshape(20, 2, 2)
    dataset = fl.from_arrays(image=images).with_column("label", np.arange(20) // 10, ["cat", "dog"])
    page = Page(dataset.subset([19, 3]))
    assert [picture[0, 0, 0] for picture in page.pictures] == [190, 30]
    assert page.texts[-4:] == ["0", "dog", "1", "cat"]
    assert len(Page(dataset).pictures) == 6 and not Page(dataset.subset([])).pictures


def test_names_values_and_errors_are_escaped(tmp_path):
    write_folder(tmp_path, {"<script>/a.png": flat_picture(1), "<svg onload=x>/<u>.jpg": b"<html>"})
    dataset = fl.read.image_folder(tmp_path).with_column("<i>", ["<a href=x>", "&amp;"])
    page = Page(dataset)
    assert page.tags == {"p", "b", "table", "tr", "th", "td", "img"} and len(page.pictures) == 1
    assert {"<script>", "<svg onload=x>", "<i>", "<a href=x>", "&amp;"} <= set(page.texts)
    assert any("<u>.jpg" in text for text in page.texts)
    assert Page(fl.partition.by_column(dataset, "<i>")).tags == {"table", "tr", "th", "td"}


def test_joined_pictures_and_sets_of_labels_show():
    tags = fl.from_table({"label": ["rust scab"]}, separator=" ")
    part = tags.with_column("image", np.zeros((1, 4, 4), np.uint8)).rename(image="photo")
    page = fl.concat([part, part])._repr_html_()
    assert (page.count("<img"), page.count(">rust, scab<")) == (2, 2)
