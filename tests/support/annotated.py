"""Small annotated data sets on disk, in which a white rectangle lies under each box."""

import json

import numpy as np
from PIL import Image

BOX = [4, 2, 12, 8]
HEIGHT, WIDTH = 16, 24


def save_picture(path, orientation=None, box=BOX, mode="RGB"):
    """A black picture of HEIGHT x WIDTH as stored, with `box` white."""
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    exif = Image.Exif()
    if orientation:
        exif[0x112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path, exif=exif, quality=100)
    return path


def box_of(picture):
    """The box around the bright pixels of (H, W)."""
    rows, columns = np.nonzero(picture > picture.max() / 2)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def save_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def save_coco(path, images, annotations, categories=({"id": 3, "name": "car"},)):
    return save_text(
        path, json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def voc_xml(objects, size=(HEIGHT, WIDTH), extra=""):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    inner = "".join(
        f"<object><name>{name}</name>{extra}<bndbox>{edges.format(*box)}</bndbox></object>"
        for name, box in objects
    )
    return f"<annotation><size><width>{size[1]}</width><height>{size[0]}</height></size>{inner}</annotation>"
