"""tf.data. Its resize does not antialias and its output stays HWC, both of which save it time."""

from pathlib import Path

from benchmarks.workloads import BATCH, IN_MEMORY, JITTER, count, random_arrays, statistics, steady_rate


def rate(workload, folder=None):
    import tensorflow as tf

    def random_resized_crop(path):
        encoded = tf.io.read_file(path)
        corner, extent, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(encoded),
            bounding_boxes=tf.zeros([0, 0, 4]),
            use_image_if_no_bounding_boxes=True,
            min_object_covered=0.0,
            area_range=[0.08, 1.0],
            aspect_ratio_range=[3 / 4, 4 / 3],
            max_attempts=10,
        )
        window = tf.stack([corner[0], corner[1], extent[0], extent[1]])
        crop = tf.io.decode_and_crop_jpeg(encoded, window, channels=3)
        return tf.image.random_flip_left_right(tf.image.resize(crop, [224, 224]))

    def jittered(path):
        low, high = 1 - JITTER, 1 + JITTER
        brightened = random_resized_crop(path) * tf.random.uniform([], low, high)
        return tf.image.random_saturation(tf.image.random_contrast(brightened, low, high), low, high)

    def centre(path):
        whole = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(whole, [256, 256])[16:-16, 16:-16]

    def pad_and_crop(image):
        crop = tf.image.random_crop(tf.pad(image, [[4, 4], [4, 4], [0, 0]]), image.shape)
        return tf.image.random_flip_left_right(crop)

    prepare = {
        "cifar": pad_and_crop,
        "mnist": tf.identity,
        "imagenet": jittered,
        "imagenet-plain": random_resized_crop,
        "imagenet-eval": centre,
    }[workload]
    mean, deviation = statistics(workload, 255)

    def sample(source, label):
        return (tf.cast(prepare(source), tf.float32) - mean) / deviation, label

    if folder:
        paths = sorted(map(str, Path(folder).glob("*/*")))
        columns = paths, list(range(len(paths)))
    else:
        columns = random_arrays(IN_MEMORY[workload])
    rows = tf.data.Dataset.from_tensor_slices(columns).shuffle(4096)
    batches = rows.map(sample, num_parallel_calls=tf.data.AUTOTUNE).batch(BATCH).prefetch(2)
    return steady_rate(lambda: count(batches))
