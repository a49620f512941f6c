"""MindSpore's data pipeline, with its fused decode and crop. Its resize does not antialias."""

from benchmarks.workloads import BATCH, CORES, JITTER, count, statistics, steady_rate


def rate(workload, folder):
    from mindspore.dataset import ImageFolderDataset, vision

    if workload == "imagenet-eval":
        steps = [vision.Decode(), vision.Resize((256, 256)), vision.CenterCrop(224)]
    else:
        steps = [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()]
    if workload == "imagenet":
        steps.append(vision.RandomColorAdjust(JITTER, JITTER, JITTER))
    steps += [vision.Normalize(*statistics(workload, 255)), vision.HWC2CHW()]
    files = ImageFolderDataset(folder, shuffle=True, num_parallel_workers=CORES)
    batches = files.map(steps, input_columns="image", num_parallel_workers=CORES).batch(BATCH)
    options = {"num_epochs": 1, "output_numpy": True, "do_copy": False}
    return steady_rate(lambda: count(batches.create_tuple_iterator(**options)))
