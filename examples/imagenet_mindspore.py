"""Class folders, path/train and path/val, into MindSpore: through Model.train, or in a plain loop.

    python examples/imagenet_mindspore.py /data/imagenet --class-map classes.json

--rank and --group-size choose this process's share of the data. Averaging gradients over a group is up to
MindSpore's own parallel context, which this script does not set.
"""

import argparse
import json
from pathlib import Path

import mindspore
import numpy as np
from mindspore import nn
from mindspore.dataset import WeightedRandomSampler, vision

import feedline as fl
from feedline.frameworks.mindspore import as_dataset

MEAN, STD = [0.485 * 255, 0.456 * 255, 0.406 * 255], [0.229 * 255, 0.224 * 255, 0.225 * 255]


def usual_transforms(training):
    """MindSpore's own, as the script had them. Feedline runs its equivalents."""
    if training:
        steps = [
            vision.RandomCropDecodeResize(224),
            vision.RandomHorizontalFlip(),
            vision.RandomColorAdjust(0.4, 0.4, 0.4),
        ]
    else:
        steps = [vision.Decode(), vision.Resize((256, 256)), vision.CenterCrop(224)]
    return [*steps, vision.Normalize(MEAN, STD), vision.HWC2CHW()]


def loader(
    folder,
    training,
    batch_size,
    *,
    classes=None,
    sampler=None,
    rank=0,
    group_size=1,
    transform=None,
    label_transform=None,
    truncated=False,
):
    """`sampler` makes one from the data set. `label_transform` maps the array of all labels to another."""
    dataset = fl.read.image_folder(folder, classes, truncated=truncated)
    labels = dataset.column("label")
    labels = labels if label_transform is None else label_transform(labels)
    return fl.Loader(
        dataset.with_column("label", labels.astype(np.int32) if labels.dtype.kind in "iu" else labels),
        batch_size,
        shuffle=training and sampler is None,
        sampler=sampler and sampler(dataset),
        shard=(rank, group_size),
        seed=0,
        transform=usual_transforms(training) if transform is None else transform,
        framework="mindspore",
    )


def balanced(dataset):
    labels = dataset.column("label")
    return WeightedRandomSampler((1 / np.bincount(labels)[labels]).tolist())


def train_with_model(network, optimizer, batches, epochs, report):
    callback = mindspore.train.LambdaCallback(
        on_train_epoch_end=lambda context: report(context.original_args().cur_epoch_num - 1)
    )
    mindspore.train.Model(network, nn.CrossEntropyLoss(), optimizer).train(
        epochs, as_dataset(batches), callback
    )


def train_in_a_loop(network, optimizer, batches, epochs, report):
    gradients_of = mindspore.grad(nn.WithLossCell(network, nn.CrossEntropyLoss()), None, optimizer.parameters)
    for epoch in range(epochs):
        for images, labels in batches:
            optimizer(gradients_of(images, labels))
        report(epoch)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument(
        "--class-map", type=Path, help="a JSON object from the folders to read to their labels"
    )
    parser.add_argument("--balanced", action="store_true", help="draw every class equally often")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--group-size", type=int, default=1)
    parser.add_argument("--truncated", action="store_true", help="accept files that end early")
    parser.add_argument("--loop", action="store_true", help="a plain loop in place of Model.train")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=64)
    options = parser.parse_args(arguments)

    mindspore.set_seed(0)
    classes = options.class_map and json.loads(options.class_map.read_bytes())
    common = {"rank": options.rank, "group_size": options.group_size, "truncated": options.truncated}
    sampler = balanced if options.balanced else None
    train = loader(
        options.path / "train", True, options.batch_size, classes=classes, sampler=sampler, **common
    )
    test = loader(options.path / "val", False, options.batch_size, classes=classes, **common)
    network = nn.SequentialCell(
        nn.Conv2d(3, 16, 8, 8),
        nn.ReLU(),
        nn.AvgPool2d(14, 14),
        nn.Flatten(),
        nn.Dense(64, len(train.dataset.classes)),
    )

    def report(epoch):
        each = nn.CrossEntropyLoss(reduction="none")
        losses = np.concatenate([each(network(images), labels).asnumpy() for images, labels in test])
        print(f"epoch {epoch}: test loss {losses.mean():.4f} on {len(losses)} samples")

    fit = train_in_a_loop if options.loop else train_with_model
    fit(network, nn.Adam(network.trainable_params()), train, options.epochs, report)


if __name__ == "__main__":
    main()
