"""Private training with Opacus itself, on `fl.Poisson`'s batches."""

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise

torch = pytest.importorskip("torch")
opacus = pytest.importorskip("opacus")

ROWS, RATE, CLIP, NOISE, DELTA = 40, 0.04, 0.5, 1.1, 1e-5
DATA = fl.from_arrays(image=noise(ROWS, 6, 6, 3), label=np.arange(ROWS) % 2)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 2, 4), torch.nn.Flatten(), torch.nn.Linear(2, 2))


def private(model, noise_multiplier):
    plain = torch.optim.SGD(model.parameters(), 1)
    return opacus.optimizers.DPOptimizer(
        plain, noise_multiplier=noise_multiplier, max_grad_norm=CLIP, expected_batch_size=RATE * ROWS
    )


def poisson():
    return fl.Loader(DATA, fl.Poisson(RATE), transform=[T.RandomCrop(4)], seed=0, framework="torch")


def take_step(model, optimizer, images, labels):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()


def flat(tensors):
    return torch.nn.utils.parameters_to_vector(tensors).detach()


def test_an_epoch_spends_what_one_of_opacus_own_loader_does():
    model, accountant = opacus.GradSampleModule(network()), opacus.accountants.RDPAccountant()
    optimizer = private(model, NOISE)
    optimizer.attach_step_hook(accountant.get_optimizer_hook_fn(sample_rate=RATE))
    empty = 0
    for images, labels in poisson():
        before = flat(model.parameters())
        take_step(model, optimizer, images, labels)
        # An empty batch is a step too, of noise alone: skipping it would show that it was empty.
        assert flat(model.parameters()).isfinite().all() and not flat(model.parameters()).equal(before)
        assert (images.shape[1:], images.dtype, labels.dtype) == ((3, 4, 4), torch.float32, torch.int64)
        empty += not len(labels)
    assert empty

    engine, model = opacus.PrivacyEngine(accountant="rdp"), network()
    rows = torch.utils.data.TensorDataset(torch.rand(25, 3, 4, 4), torch.zeros(25, dtype=torch.int64))
    model, optimizer, theirs = engine.make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 1),
        data_loader=torch.utils.data.DataLoader(rows, 1),
        noise_multiplier=NOISE,
        max_grad_norm=CLIP,
    )
    for batch in theirs:
        take_step(model, optimizer, *batch)
    assert accountant.history == engine.accountant.history == [(NOISE, RATE, 25)]
    assert accountant.get_epsilon(DELTA) == engine.get_epsilon(DELTA)


def test_without_noise_a_step_is_the_sum_of_clipped_gradients():
    model, reference = opacus.GradSampleModule(network()), network()
    optimizer = private(model, 0)
    for images, labels in poisson():
        expected = flat(model.parameters())
        torch.nn.utils.vector_to_parameters(expected.clone(), reference.parameters())
        for image, label in zip(images, labels, strict=True):
            loss = torch.nn.functional.cross_entropy(reference(image[None]), label[None])
            gradient = flat(torch.autograd.grad(loss, list(reference.parameters())))
            expected -= gradient * min(1, CLIP / gradient.norm()) / (RATE * ROWS)
        take_step(model, optimizer, images, labels)
        torch.testing.assert_close(flat(model.parameters()), expected, atol=1e-5, rtol=0)
