"""`prepare` and the sizes of encoded images."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import write_folder
from tests.support.pictures import encoded, picture

SIZES = [[40, 50], [60, 33], [1, 1], [7, 9]]


@pytest.fixture
def folder(tmp_path):
    turned = encoded(picture(33, 60), orientation=6)
    files = [encoded(picture(40, 50)), turned, b"<html>", encoded(picture(7, 9), "PNG")]
    return write_folder(tmp_path / "images", {f"a/{row}.jpg": file for row, file in enumerate(files)})


@pytest.mark.parametrize("processes", [False, True])
def test_after_prepare_no_sound_file_is_read_for_its_size(folder, processes):
    dataset = fl.read.image_folder(folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert dataset.prepare(pool if processes else None) is dataset
    for path in folder.rglob("*.jpg"):
        path.unlink()
    assert dataset.source("image").column.stored_sizes(np.arange(4)).tolist() == SIZES


def test_sizes_are_read_when_asked_for_and_a_bad_file_is_tried_again(folder):
    column = fl.read.image_folder(folder).source("image").column
    assert column.stored_sizes(np.array([3, 2, 3])).tolist() == [SIZES[3], SIZES[2], SIZES[3]]
    (folder / "a/2.jpg").write_bytes(encoded(picture(5, 6)))
    assert column.stored_sizes(np.arange(1, 3)).tolist() == [SIZES[1], [5, 6]]
