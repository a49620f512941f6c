"""A new kind of field, in this file alone: waveforms, cut at a random place and turned into spectra."""

import numpy as np
import pytest

import feedline as fl
from feedline.columns.ragged import RaggedColumn
from feedline.fields.field import Field
from feedline.fields.kinds import FIELDS
from feedline.order import streams

WINDOW = 16


class Waves(RaggedColumn):
    kind = "wave"


class SpectrumField(Field):
    def run(self, samples, reserved):
        column, rows = samples.locate(self.source)
        (places,) = streams.draws(samples.keys, streams.stream("window"), 1)
        spectra = []
        for row, place in zip(rows.tolist(), places, strict=True):
            if len(wave := column.item(row)) < WINDOW:
                raise fl.DataError(f"{column.describe(row)} is too short")
            start = int(place * (len(wave) - WINDOW + 1))
            spectra.append(np.abs(np.fft.rfft(wave[start : start + WINDOW])))
        return np.array(spectra)

    def collate(self, parts, layout, reserved):
        return [layout.split(np.concatenate([np.zeros((0, WINDOW // 2 + 1)), *parts]), 0)]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FIELDS, "wave", SpectrumField)


def tones(short=()):
    """Each row's label is the frequency of its wave."""
    labels = np.arange(14) % 7 + 1
    lengths = [9 if row in short else 40 + row for row in range(14)]
    waves = [
        np.cos(np.arange(n) * 2 * np.pi * label / WINDOW) for n, label in zip(lengths, labels, strict=True)
    ]
    return fl.from_arrays(sound=Waves.of(waves), label=labels)


def test_under_a_loader():
    batches = list(fl.Loader(tones(), 4, shuffle=True))
    assert [len(labels) for _, labels in batches] == [4, 4, 4, 2]
    assert all(spectra.argmax(axis=1).tolist() == labels.tolist() for spectra, labels in batches)


def test_the_batches_before_a_bad_row_come_first():
    seen = []
    with pytest.raises(fl.DataError, match="row 9 is too short"):
        seen.extend(fl.Loader(tones(short=[9, 12]), 4))
    assert len(seen) == 2


def test_skipped_and_padded():
    loader = fl.Loader(tones(short=[1, 13]), 8, last="pad", on_error="skip")
    spectra, labels, valid = map(np.concatenate, zip(*loader, strict=True))
    assert np.flatnonzero(~valid).tolist() == [1, 13, 14, 15] and not spectra[~valid].any()
    assert spectra[valid].argmax(axis=1).tolist() == labels[valid].tolist()
    assert [row for row, _ in loader.errors] == [1, 13]


def test_under_rounds_stacked():
    rounds = fl.Rounds(fl.partition.iid(tones(short=[4]), 3), per_round=3, batch_size=3, on_error="skip")
    steps = list(rounds[0].stacked())
    assert [step.sound.shape for step in steps] == [(3, 3, 9)] * 2
    assert sum(step.valid.sum() for step in steps) == 13
    assert all((step.sound.argmax(axis=2) == step.label)[step.valid].all() for step in steps)
