"""One reader a format, each returning a Dataset. Heavy libraries are imported when a reader is called."""

from feedline.read.cifar import cifar as cifar
from feedline.read.idx import idx as idx
from feedline.read.image_folder import image_folder as image_folder
