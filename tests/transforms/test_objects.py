"""Boxes and keypoints follow their image: as torchvision moves them, and as the pixels do."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import feedline as fl
from feedline import transforms as T
from feedline.transforms import moves
from feedline.transforms.base import Transform
from feedline.transforms.planner import BYTES, Planner, Shapes
from feedline.transforms.regrouping import roll
from feedline.transforms.translation import translated
from tests.support.annotated import box_of
from tests.support.images import noise

HEIGHT, WIDTH = 48, 64
BOXES = np.array([[5.5, 3, 30, 20.25], [40, 30, 64, 48], [0, 22, 9, 47], [28, 18, 36, 30]], np.float32)
POINTS = np.random.default_rng(0).uniform(1, 47, (4, 3, 2)).astype(np.float32)
MASK = noise(HEIGHT, WIDTH)


def first(dataset, chain, **options):
    return next(iter(fl.Loader(dataset, len(dataset), transform=chain, shuffle=False, seed=0, **options)))


# Transforms that draw, or none of whose parameters are left to chance.
STEPS = st.one_of(
    st.builds(T.RandomCrop, st.tuples(st.integers(20, 70), st.integers(20, 70)), pad_if_needed=st.just(True)),
    st.builds(T.Pad, st.tuples(*[st.integers(-3, 9)] * 4)),
    st.builds(T.CenterCrop, st.integers(25, 70)),
    st.builds(T.Resize, st.integers(30, 90)),
    st.sampled_from(
        [
            *(T.RandomResizedCrop((40, 56)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()),
            *(T.RandomZoomOut(side_range=(1, 2)), T.ScaleJitter((80, 80), (0.7, 1.2)), T.Letterbox(50)),
            *(T.RandomShortestSize([32, 50], 70), T.RandomResize(30, 60), T.RandomPerspective(0.3, 1)),
        ]
    ),
    st.builds(
        lambda angle, shear: T.RandomAffine((angle, angle), shear=(shear, shear)),
        st.integers(-80, 80),
        st.integers(-20, 20),
    ),
)


def by_torchvision(item, move, step):
    """The move that `step` made, by torchvision's function for it."""
    values = [value.item() if isinstance(value, np.ndarray) else value for value in move.operation]
    match move.operation:
        case moves.Crop():
            return F.crop(item, *values)
        case moves.Pad():
            return F.pad(item, values[:4])
        case moves.Resize():
            return F.resize(item, values[:2], InterpolationMode.NEAREST_EXACT)
        case moves.Orient():
            return [lambda item: item, F.horizontal_flip, F.vertical_flip][values[0]](item)
    if isinstance(step, T.RandomAffine):
        return F.affine(item, step.degrees[0], [0, 0], 1.0, [step.shear[0], 0.0])
    coefficients = [entry.item() for entry in move.operation.matrix]
    return F.perspective(item, None, None, InterpolationMode.NEAREST, coefficients=coefficients)


class Watch(Transform):
    """Notes each move of the loader's own planner, with the step that made it."""

    def __init__(self, transforms):
        self.transforms, self.seen = transforms, []

    def plan(self, planner):
        self.seen.clear()
        for step in self.transforms:
            before = len(planner.moves)
            planner.apply([step])
            self.seen.extend((move, step) for move in planner.moves[before:])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=1, max_size=4), st.integers(0, 99))
def test_random_chains_against_torchvision(chain, seed):
    dataset = fl.from_arrays(
        image=MASK[None],
        mask=fl.Masks(MASK[None]),
        boxes=fl.Boxes([BOXES]),
        labels=[np.arange(4)],
        keypoints=fl.Keypoints([POINTS]),
    )
    watch = Watch(chain)
    batch = next(iter(fl.Loader(dataset, 1, transform=watch, seed=seed, threads=0)))
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=MASK.shape)
    points, mask = tv_tensors.KeyPoints(POINTS, canvas_size=MASK.shape), F.to_pil_image(MASK)
    kept = torch.ones(4, dtype=torch.bool)
    for move, step in watch.seen:
        boxes, points, mask = (by_torchvision(item, move, step) for item in (boxes, points, mask))
        kept &= (boxes[:, 2:] - boxes[:, :2] >= 1e-3).all(axis=1)
    assert batch.labels[0].tolist() == np.flatnonzero(kept).tolist()
    np.testing.assert_allclose(batch.boxes[0], boxes[kept], atol=0.01, rtol=0)
    np.testing.assert_allclose(batch.keypoints[0], points[kept], atol=0.01, rtol=0)
    np.testing.assert_array_equal(batch.mask[0], mask)


def painted(count):
    """Each image has one white rectangle, which is also its box, its mask and its instance."""
    corners = np.random.default_rng(1).integers(8, 24, (count, 2))
    boxes = np.hstack([corners, corners + np.array([22, 14])])
    masks = np.zeros((count, HEIGHT, WIDTH), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = 1
    columns = {
        "boxes": fl.Boxes(boxes[:, None]),
        "labels": np.arange(count)[:, None],
        "masks": fl.InstanceMasks(masks[:, None]),
    }
    return fl.from_arrays(image=255 * masks[..., None].repeat(3, 3), mask=fl.Masks(masks), **columns)


@pytest.mark.parametrize(
    "chain",
    [
        [T.RandomRot90(), T.RandomVerticalFlip(), T.Letterbox(64, fill=0)],
        [T.RandomRotation(180, expand=True), T.Resize((64, 64))],
        [T.RandomZoomOut(side_range=(1, 2)), T.RandomIoUCrop(), T.Resize((40, 40))],
        [
            T.RandomChoice(
                [T.RandomAffine(20, (0.05, 0.05)), T.RandomPerspective(0.3), T.RandomHorizontalFlip()]
            )
        ],
        [T.Views(T.RandomCrop(44), T.RandomResizedCrop(32, (0.5, 1)))],
    ],
    ids=str,
)
def test_a_painted_rectangle_ends_up_under_its_box_and_its_masks(chain):
    batch = first(painted(24), chain)
    for images, masks, boxes, _, instances in (
        zip(*batch, strict=True) if isinstance(batch.image, tuple) else [batch]
    ):
        np.testing.assert_array_equal(instances[:, 0], masks)
        assert ((images[:, 0] > 0.5) != masks).mean() < 0.005
        np.testing.assert_allclose(boxes[:, 0], [box_of(mask) for mask in masks], atol=1.6, rtol=0)


def test_what_belongs_to_an_emptied_box_goes_with_it():
    dataset = fl.from_arrays(
        image=np.zeros((2, HEIGHT, WIDTH), np.uint8),
        boxes=fl.Boxes([BOXES, BOXES[1:2]]),
        labels=[[1, 2, 3, 4], [5]],
        score=[[0.1, 0.2, 0.3, 0.4], [0.5]],
        words=[[9, 9, 9, 9], [8, 8]],
    )
    columns = [*dataset.columns, "boxes_length", "labels_length", "words_length"]
    batch = first(dataset, T.Pad((0, 0, -30, 0)), columns=columns)
    assert batch.labels.tolist() == [[1, 3, 4], [-100] * 3] and batch.score[0].tolist() == [0.1, 0.3, 0.4]
    assert batch.boxes_length.tolist() == batch.labels_length.tolist() == [3, 0]
    assert batch.words_length.tolist() == [4, 2] and not batch.boxes[1].any()
    _, targets = first(dataset, T.Pad((0, 0, -30, 0)), collate="list")
    assert [target["boxes"].shape for target in targets] == [(3, 4), (0, 4)]


def test_labels_that_do_not_match_the_boxes_fail_their_row():
    dataset = fl.from_arrays(
        image=np.zeros((2, 8, 8), np.uint8), boxes=fl.Boxes([[[0, 0, 4, 4]]] * 2), labels=[[1], [2, 3]]
    )
    with pytest.raises(fl.DataError, match="row 1 has 1 boxes, but 2 labels"):
        first(dataset, None)
    assert first(dataset, None, on_error="skip").labels.tolist() == [[1]]


def test_keypoints_swap_sides_and_leave_the_view():
    points = [[[[10, 5, 2], [50, 5, 1], [0, 0, 0]]]]
    dataset = fl.from_arrays(image=MASK[None], keypoints=fl.Keypoints(points, flip=[(0, 1)]))
    chain = [T.RandomHorizontalFlip(1), T.Pad((0, 0, -20, 0))]
    assert first(dataset, chain).keypoints.tolist() == [[[[13, 5, 1], [53, 5, 0], [0, 0, 0]]]]
    half_turn = [T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)]
    assert first(dataset, half_turn).keypoints[0, 0, :2].tolist() == [[53, 42, 2], [13, 42, 1]]


@pytest.mark.parametrize(
    ("format", "box"), [("xyxy", [16, 12, 48, 24]), ("xywh", [16, 12, 32, 12]), ("cxcywh", [32, 18, 32, 12])]
)
def test_formats_and_fractions(format, box):
    for boxes in (fl.Boxes([[box]], format), fl.Boxes([np.divide(box, [WIDTH, HEIGHT] * 2)], format, True)):
        dataset = fl.from_arrays(image=MASK[None], boxes=boxes)
        assert (
            dataset[0].boxes.tolist()
            == first(fl.concat([dataset] * 2), None).boxes[1].tolist()
            == [[16, 12, 48, 24]]
        )
        assert first(dataset.resized(32), None).boxes.tolist() == [[[8, 6, 24, 12]]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fl.Boxes([[[5, 5, 2, 2]]]), "row 0 ends before it begins"),
        (lambda: fl.Boxes([[], [[5, 5, 9, 9]]], normalized=True), "row 1 is not in fractions"),
        (lambda: fl.Boxes([[[0.1, 0.1, 0.5, 0.5]]]), "normalized=True"),
        (lambda: fl.Boxes([[[1, 2, 3, 4, 5]]]), r"row 0 is \(1, 5\)"),
        (lambda: fl.Keypoints([[[0] * 51]]), "reshape"),
        (lambda: fl.Keypoints([POINTS], flip=[(0, 3)]), r"0\.\.2"),
        (lambda: first(painted(1), T.Pad(3, padding_mode="reflect")), "shows objects again"),
        (lambda: first(painted(1).select("image"), T.RandomIoUCrop()), "needs a column of boxes"),
        (lambda: first(painted(1), T.Lambda(lambda image, rng: image[:, ::-1])), "would leave its masks"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_plain_numbers_that_are_called_boxes_are_pointed_out():
    with pytest.warns(UserWarning, match=r"not the column 'boxes'.*fl\.Boxes"):
        first(fl.from_arrays(image=MASK[None], boxes=BOXES[None]), T.RandomHorizontalFlip())


def test_boxes_alone_need_no_images_of_one_size():
    dataset = fl.from_arrays(image=[MASK, MASK[:, :40]], boxes=fl.Boxes([BOXES[:1]] * 2))
    assert first(dataset, T.RandomHorizontalFlip(1), columns=["boxes"]).boxes[:, 0, 0].tolist() == [34, 10]


def test_a_lambda_that_is_vouched_for_may_resize():
    batch = first(painted(2), T.Lambda(lambda image, rng: image.repeat(2, 0).repeat(2, 1), aligned=True))
    assert batch.boxes[0, 0].tolist() == box_of(batch.image[0, 0]) == box_of(batch.mask[0])


@pytest.mark.parametrize(
    "name", ["RandomIoUCrop", "RandomZoomOut", "ScaleJitter", "RandomShortestSize", "RandomResize"]
)
def test_sizes_and_boxes_are_drawn_as_torchvision_draws_them(name):
    arguments = {
        "RandomIoUCrop": [0.4, 0.9, 0.5, 2, [0, 0.2, 1], 5],
        "ScaleJitter": [(90, 40)],
        "RandomShortestSize": [[20, 40, 60], 70],
        "RandomResize": [20, 25],
    }
    theirs, count = getattr(v2, name)(*arguments.get(name, [])), 300
    planner = Planner(
        np.arange(count, dtype=np.uint64),
        Shapes(np.tile(MASK.shape, (count, 1)), 1, BYTES),
        boxes=(np.tile(BOXES, (count, 1)), np.full(count, 4)),
    )
    planner.apply(translated([theirs]))
    boxes, _, kept = planner.objects()
    ours = np.column_stack([planner.heights, planner.widths, (boxes * kept[:, None]).reshape(count, 16)])
    torch.manual_seed(0)
    sample = tv_tensors.Image(MASK), tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=MASK.shape)
    results = [theirs(*sample)[1] for _ in range(count)]
    expected = np.array([[*each.canvas_size, *each.ravel().tolist()] for each in results])
    errors = np.sqrt((ours.var(axis=0) + expected.var(axis=0)) / count)
    assert (np.abs(ours.mean(axis=0) - expected.mean(axis=0)) <= 4 * errors + 1e-4).all()


def test_photometric_distortion_gives_one_of_torchvisions_results():
    image = noise(8, 8, 3)
    fixed = {
        "brightness": (1.1, 1.1),
        "contrast": (0.6, 0.6),
        "saturation": (1.4, 1.4),
        "hue": (0.04, 0.04),
        "p": 1,
    }
    theirs = v2.RandomPhotometricDistort(**fixed)
    torch.manual_seed(0)
    expected = {theirs(F.to_pil_image(image)).tobytes() for _ in range(120)}
    batch = first(fl.from_arrays(image=[image] * 120), theirs, dtype="uint8", layout="hwc")
    assert {each.tobytes() for each in batch.image} == expected and len(expected) == 12


def under_boxes(batch):
    """For each sample, the pixels that lie in any of its boxes."""
    covered = np.zeros(batch.image[:, 0].shape, bool)
    for pixels, boxes in zip(covered, batch.boxes.astype(int), strict=True):
        for left, top, right, bottom in boxes:
            pixels[top:bottom, left:right] = True
    return covered


@pytest.mark.parametrize("count", [8, 7, 6, 5])
def test_mosaic_carries_everything(count):
    batch = first(dataset := painted(count), T.Mosaic(min_visible=0))
    np.testing.assert_array_equal(batch.image[:, 0], batch.mask)
    # Slivers of under two pixels lose their box.
    assert (under_boxes(batch) <= batch.mask).all() and under_boxes(batch).sum() > 0.9 * batch.mask.sum()
    np.testing.assert_array_equal(batch.masks.any(axis=1), under_boxes(batch))
    assert batch.mask.sum() == dataset.column("mask").sum() and (batch.mask != dataset.column("mask")).any()
    for label, instance in zip(batch.labels.ravel(), batch.masks.reshape(-1, HEIGHT, WIDTH), strict=True):
        assert (instance <= (dataset[label].mask if label >= 0 else 0)).all()


@pytest.mark.parametrize(("count", "by"), [(4, 1), (4, 2), (4, 3), (3, 3), (3, 2), (2, 0)])
def test_large_patches_are_rolled_as_numpy_rolls_them(count, by):
    patches = noise(count, 200, 200)
    expected = np.roll(patches, by, axis=0)
    roll(patches, by)
    np.testing.assert_array_equal(patches, expected)


def test_mixup_and_cutmix_carry_or_refuse():
    dataset = painted(4)
    batch = first(dataset.select("image", "boxes", "labels"), T.MixUp())
    assert batch.labels.tolist() == [[0, 3], [1, 0], [2, 1], [3, 2]]
    np.testing.assert_array_equal(under_boxes(batch), batch.image[:, 0] > 0)
    batch = first(dataset.select("image", "mask"), T.CutMix(alpha=50))
    np.testing.assert_array_equal(batch.image[:, 0], batch.mask)
    assert (batch.mask != dataset.column("mask")).any()
    for step, column in [(T.MixUp(), "mask"), (T.RandomApply([T.CutMix()]), "boxes")]:
        with pytest.raises(ValueError, match=f"would mix the images but not '{column}'"):
            fl.Loader(dataset, 4, transform=step)


def test_stacked_clients_mix_only_their_own_objects():
    clients = fl.partition.iid(painted(16), 2)
    rounds = fl.Rounds(clients, per_round=2, batch_size=4, transform=T.Mosaic())
    batch = next(iter(rounds[0].stacked()))
    one, other = (set(labels[labels >= 0].tolist()) for labels in batch.labels)
    assert one and other and not one & other


@pytest.mark.parametrize("name", ["ssd", "detr", "yolo", "segmentation"])
def test_presets_keep_masks_under_their_boxes(name):
    chain = getattr(fl.presets, name)(**{"sizes": [48, 64]} if name == "detr" else {"size": 64})
    batch = first(painted(8), chain, pad={"image": 0})
    for boxes, instances in zip(batch.boxes, batch.masks, strict=True):
        for box, instance in zip(boxes, instances, strict=True):
            np.testing.assert_allclose(box_of(instance) if instance.any() else box, box, atol=3, rtol=0)
    assert batch.masks.any()
