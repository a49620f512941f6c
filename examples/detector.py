"""Train torchvision's Faster R-CNN on annotations in COCO's format.

    python examples/detector.py annotations/instances_train2017.json train2017 --steps 1000

The model normalises and pads the images itself, and takes a list of them with a list of targets.
"""

import argparse
import itertools

import torch
from torchvision.models import detection

import feedline as fl
from feedline import transforms as T


def train(dataset, steps, batch_size=4, size=320, device="cpu"):
    """Yields the loss of each step."""
    augment = [
        T.RandomPhotometricDistort(),
        T.RandomIoUCrop(),
        T.Resize(size, max_size=2 * size),
        T.RandomHorizontalFlip(),
    ]
    loader = fl.Loader(
        dataset.select("image", "boxes", "labels"),
        batch_size,
        shuffle=True,
        seed=0,
        transform=augment,
        collate="list",
        framework="torch",
        device=device,
    )
    # These models keep label 0 for the background, and a file's own ids may begin there.
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None,
        num_classes=len(dataset.classes) + 1,
        min_size=size,
        max_size=2 * size,
        rpn_pre_nms_top_n_train=500,
        box_batch_size_per_image=64,
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    for images, targets in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        losses = model(images, [{**target, "labels": target["labels"] + 1} for target in targets])
        loss = sum(losses.values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations")
    parser.add_argument("images")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    coco = fl.read.coco(arguments.annotations, arguments.images)
    for step, loss in enumerate(train(coco, arguments.steps, device=arguments.device), 1):
        print(f"step {step}: loss {loss:.3f}")
