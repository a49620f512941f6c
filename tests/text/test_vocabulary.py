import json
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.text import Vocabulary
from feedline.text.counts import read_counts


def test_lookups():
    vocab = Vocabulary(["a", "[UNK]", "<eos>"], specials={"unknown": "[UNK]"})
    assert (vocab["a"], vocab["zebra"], vocab.eos, vocab.pad) == (0, 1, 2, None)
    assert "zebra" not in vocab
    assert vocab.encode("a  zebra").tolist() == [0, 1]
    assert vocab.decode(np.array([2, 0, -100])) == ["<eos>", "a"]
    assert vocab.extended("a", "<mask>").mask == 3
    with pytest.raises(KeyError, match="no unknown token"):
        Vocabulary(["a"])["b"]
    with pytest.raises(ValueError, match="'a' is repeated"):
        Vocabulary("aba")


def test_by_frequency(tmp_path):
    (tmp_path / "text").write_text("c b a b\na <unk> d a\n")
    counts = fl.text.count(str(tmp_path / "text"))
    assert list(counts.items()) == [("c", 1), ("b", 2), ("a", 3), ("<eos>", 2), ("<unk>", 1), ("d", 1)]
    assert Vocabulary.from_counts(counts, 3).tokens == ("<pad>", "a", "b", "c", "<unk>", "<bos>", "<eos>")
    assert Vocabulary.from_counts(counts, min_count=2).tokens[1:-3] == ("a", "b")
    letters = Vocabulary.from_counts(fl.text.count(tmp_path / "text", tokenizer="characters"), 2)
    assert letters.encode("a a").tolist() == [2, 1, 2]
    assert fl.text.count(fl.from_arrays(text=["b a", "", "a"])) == {"b": 1, "a": 2}


@pytest.mark.parametrize(("start", "gap", "end"), [("", " ", "\n"), ("\ufeff", "\t", "\r\n\r\n")])
def test_a_word_count_file_is_numbered_as_in_tensorflow_federated(tmp_path, start, gap, end):
    lines = [f"w{number}{gap}{20_000 - number // 2}{end}" for number in range(12_000)]
    (tmp_path / "counts").write_bytes((start + "".join(lines)).encode())
    vocab = Vocabulary.from_counts(tmp_path / "counts", 10_000)
    assert (vocab.pad, vocab["w0"], vocab["w9999"], vocab["w10000"]) == (0, 1, 10_000, 10_001)
    assert (vocab.bos, vocab.eos) == (10_002, 10_003)


@pytest.mark.parametrize(
    "text",
    [
        'the,1200\n",",30\n7,2\n',
        "the,1200\n,,30\n7,2\n",
        'word,count\nthe, 1200\n",",30\n\n7,2\n',
        'Counts for 2024;\n;\nWord;Frequency\nthe;"1,200"\n,;30\n7;2\nTotal;1232\n',
        ',word,count\n0,the,1200\n1,",",30\n2,7,2\n',
        "count\tword\n1200\tthe\n30\t,\n2\t7\n",
        "Wort Anzahl\nthe 1200\n, 30\n7 2\nTOTAL 1232\n",
        "   1200 the\n     99 \n     30 ,\n      2 7\n",
        '{"Total": 1232, "the": 1200, ",": 30, "7": 2}',
    ],
)
def test_counts_as_people_save_them(tmp_path, text):
    (tmp_path / "counts").write_text(text)
    assert read_counts(tmp_path / "counts") == {"the": 1200, ",": 30, "7": 2}


def test_words_that_look_like_a_header_or_a_total_are_kept(tmp_path):
    (tmp_path / "counts").write_text('count 9\nword 8\n"a" 7\n" 6\ntotal 5\n')
    assert read_counts(tmp_path / "counts") == {"count": 9, "word": 8, '"a"': 7, '"': 6, "total": 5}
    (tmp_path / "counts").write_text('"a"\t7\n"\t6\n""\t5\n')
    assert read_counts(tmp_path / "counts") == {'"a"': 7, '"': 6, '""': 5}


def test_a_vocabulary_of_the_first_release_opens_whole(tmp_path):
    stored = '{"version": 1, "unit": null, "specials": {"eos": "</s>"}, "tokens": ["<pad>", "é", "</s>"]}'
    (tmp_path / "vocab.json").write_text(stored, "utf-8")
    vocab = Vocabulary.load(tmp_path / "vocab.json")
    assert (vocab.tokens, vocab.unit, vocab.pad, vocab.eos) == (("<pad>", "é", "</s>"), None, 0, 2)


def test_counts_as_json_and_bad_count_files(tmp_path):
    path = tmp_path / "counts"
    path.write_text(json.dumps({"rare": 1, "c#": 9, "java": 5}))
    assert Vocabulary.from_counts(path, 2).tokens[1:-3] == ("c#", "java")
    path.write_text("java \t 5\nmachine learning\t9\t\n")
    assert Vocabulary.from_counts(path).tokens[1:-3] == ("machine learning", "java")
    for text, message in [
        ("a 1\nb,2\n", "line 2"),
        ("word count\n", "line 1"),
        ("word,count\nthe,NaN\nb,2\n", "line 2"),
        ("the NaN\nb 2\n", "line 1"),
        ("a 1x\nb 2\nc 3\n", "line 1"),
        ("a 1\nb x\nc 3\n", "line 2"),
        ("a;1.234\nb;2\n", "line 1"),
        ("", "must hold"),
        ("[1]", "must hold"),
        ("[" * 100_000, "line 1"),
        ("a " + "9" * 5000, "line 1"),
        ('{"a": 1', "not a sound JSON"),
        ('{"a": NaN}', "not a sound JSON"),
        ('{"\\ud800": 1}', "not a sound JSON"),
        ('{"a": "12"}', "count of 'a' must be a number"),
    ]:
        path.write_text(text)
        with pytest.raises(fl.DataError, match=message):
            Vocabulary.from_counts(path)


def test_save_and_load(tmp_path):
    vocab = Vocabulary(["\n", "\r", " ", "é", '"', "?"], unit="characters", specials={"unknown": "?"})
    vocab.save(tmp_path / "vocab.json")
    assert Vocabulary.load(tmp_path / "vocab.json") == vocab == pickle.loads(pickle.dumps(vocab))
    assert vocab != Vocabulary(vocab.tokens, unit="characters")
    with pytest.raises(IndexError, match="id 6 is beyond"):
        vocab.decode([0, 6])
    for text, message in [
        ('{"version": 99}', "version is 99"),
        ("[]", "not a vocabulary"),
        ('{"version": 1, "unit": null, "specials": {}, "tokens": "ab"}', "not a list"),
        ('{"version": 1, "unit": null, "specials": {}, "tokens": ["\\ud800"]}', "surrogates"),
        ("a b", "not a vocabulary"),
    ]:
        (tmp_path / "vocab.json").write_text(text)
        with pytest.raises(fl.DataError, match=message):
            Vocabulary.load(tmp_path / "vocab.json")


@pytest.mark.parametrize("text", ["Wort;Anzahl\nder;5\ndie;3\nSumme;8\n", "der: 5\ndie: 3\n"])
def test_a_foreign_total_and_a_colon_are_no_part_of_the_words(tmp_path, text):
    (tmp_path / "counts.txt").write_text(text)
    assert read_counts(tmp_path / "counts.txt") == {"der": 5, "die": 3}
