"""One reader a format, each returning a Dataset. Heavy libraries are imported when a reader is called."""

from feedline.read.cifar import cifar as cifar
from feedline.read.coco import coco as coco
from feedline.read.detect import detect as detect
from feedline.read.detect import splits as splits
from feedline.read.hdf5 import hdf5 as hdf5
from feedline.read.idx import idx as idx
from feedline.read.image_folder import image_folder as image_folder
from feedline.read.image_table import image_table as image_table
from feedline.read.leaf import leaf as leaf
from feedline.read.npz import npz as npz
from feedline.read.pairs import pairs as pairs
from feedline.read.parquet import parquet as parquet
from feedline.read.pt import pt as pt
from feedline.read.table import table as table
from feedline.read.tff_sqlite import tff_sqlite as tff_sqlite
from feedline.read.unlabelled import unlabelled as unlabelled
from feedline.read.voc import voc as voc
from feedline.read.webdataset import webdataset as webdataset
from feedline.read.yolo import yolo as yolo
