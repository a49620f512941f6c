"""What is special to one framework, and training through each one's own tools."""

import numpy as np
import pytest

import feedline as fl


def dark_and_light(count=64):
    """Two classes that any model can tell apart."""
    labels = np.arange(count) % 2
    noise = np.random.default_rng(0).integers(60, size=(count, 4, 4, 3))
    return fl.from_arrays(image=(noise + 180 * labels[:, None, None, None]).astype(np.uint8), label=labels)


@pytest.mark.parametrize(("dtype", "value"), [("int64", 2**31), ("int64", -(2**31) - 1), ("uint64", 2**32)])
def test_jax_never_wraps_a_large_integer(dtype, value):
    jax = pytest.importorskip("jax")
    loader = fl.Loader(fl.from_arrays(id=np.array([1, value], dtype)), 2, framework="jax")
    with pytest.raises(OverflowError, match=f"{value}.*jax_enable_x64"):
        next(iter(loader))
    with jax.enable_x64(True):
        assert next(iter(loader)).id.tolist() == [1, value]


def test_jax_keeps_the_extremes_of_int32():
    pytest.importorskip("jax")
    values = [-(2**31), -100, 2**31 - 1]
    assert (
        next(iter(fl.Loader(fl.from_arrays(id=np.array(values)), 3, framework="jax"))).id.tolist() == values
    )


def test_jax_small_batches_stay_right_and_uncommitted_over_a_long_run():
    pytest.importorskip("jax")
    dataset = dark_and_light(1200)
    batches = list(fl.Loader(dataset, 2, dtype="uint8", layout="hwc", framework="jax"))
    assert not any(array.committed for batch in batches for array in batch)
    for name in ("image", "label"):
        found = np.concatenate([getattr(batch, name) for batch in batches])
        np.testing.assert_array_equal(found, dataset.column(name))


def test_jax_trains_stacked_clients_under_vmap():
    jax = pytest.importorskip("jax")

    def loss(weights, batch):
        errors = (batch.image.reshape(len(batch.label), -1) @ weights - batch.label) ** 2
        return (errors * batch.valid).sum() / batch.valid.size

    def step(weights, batch):
        losses, gradients = jax.vmap(jax.value_and_grad(loss), (None, 0))(weights, batch)
        return weights - 0.02 * gradients.mean(0), losses.mean()

    step = jax.jit(step)
    rounds = fl.Rounds(fl.partition.iid(dark_and_light(), 5), per_round=3, batch_size=8, framework="jax")
    weights, losses = jax.numpy.zeros(48), []
    for round in range(5):
        for batch in rounds[round].stacked():
            weights, value = step(weights, batch)
            losses.append(float(value))
    assert max(losses[-2:]) < losses[0] / 10


def test_paddle_convolves_channels_last_as_it_does_planes():
    paddle = pytest.importorskip("paddle")
    convolution = paddle.nn.Conv2D(3, 2, 3)
    planes, interleaved = (
        next(iter(fl.Loader(dark_and_light(), 8, layout=layout, framework="paddle"))).image
        for layout in ("chw", "channels_last")
    )
    assert not interleaved.is_contiguous()
    np.testing.assert_allclose(convolution(interleaved).numpy(), convolution(planes).numpy(), atol=1e-6)


def test_tensorflow_trains_through_keras_fit():
    tf = pytest.importorskip("tensorflow")
    tf.keras.utils.set_random_seed(0)
    loader = fl.Loader(dark_and_light(), 8, shuffle=True, seed=0, layout="hwc", framework="tensorflow")
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(2, "softmax")])
    model.compile(tf.keras.optimizers.SGD(0.2), "sparse_categorical_crossentropy")
    batches = (batch for _ in range(5) for batch in loader)
    losses = model.fit(batches, epochs=5, steps_per_epoch=len(loader), shuffle=False, verbose=0).history[
        "loss"
    ]
    assert len(losses) == 5
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("output", ["numpy", "mindspore"])
def test_mindspore_model_train_sees_the_epochs_of_a_plain_loop(output):
    mindspore = pytest.importorskip("mindspore")
    from feedline.frameworks.mindspore import as_dataset

    nn, seen, states = mindspore.nn, [], []

    class Record(mindspore.train.Callback):
        def on_train_step_end(self, context):
            seen.append(context.original_args().train_dataset_element[0].asnumpy().copy())
            states.append((loader.epoch, loader.state_dict()["delivered"]))

    dataset = dark_and_light(30)
    dataset = dataset.with_column("label", dataset.column("label").astype(np.int32))
    network = nn.SequentialCell(nn.Flatten(), nn.Dense(48, 2))
    model = mindspore.train.Model(
        network, nn.CrossEntropyLoss(), nn.SGD(network.trainable_params(), 0.3), {"accuracy"}
    )
    loader = fl.Loader(dataset, 8, shuffle=True, seed=0, framework=output)
    model.train(3, as_dataset(loader), Record())
    plain = fl.Loader(dataset, 8, shuffle=True, seed=0)
    expected = [batch.image for _ in range(3) for batch in plain]
    np.testing.assert_array_equal(np.concatenate(seen), np.concatenate(expected))
    assert states == [(epoch, delivered) for epoch in range(3) for delivered in (8, 16, 24, 30)]
    assert model.eval(as_dataset(loader)) == {"accuracy": 1}


def test_mindspore_datasets_also_work_through_its_own_pipeline():
    pytest.importorskip("mindspore")
    from feedline.frameworks.mindspore import as_dataset

    dataset = as_dataset(fl.Loader(dark_and_light(6), 4, framework="mindspore"))
    rows = dataset.map(lambda label: label + 1, "label").create_dict_iterator(num_epochs=1, output_numpy=True)
    assert [row["label"].tolist() for row in rows] == [[1, 2, 1, 2], [1, 2]]
