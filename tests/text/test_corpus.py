import bz2
import gzip
import lzma
import pickle
import re
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.text import Corpus, Vocabulary, files

pytestmark = pytest.mark.kernels

SPACES = "".join(chr(code) for code in range(sys.maxunicode) if chr(code).isspace())


def classic(path):
    """The split-and-dictionary loop that language-model scripts use."""
    numbers, ids = {}, []
    with path.open(encoding="utf-8-sig") as file:
        for line in file:
            ids += [numbers.setdefault(word, len(numbers)) for word in [*line.split(), "<eos>"]]
    return ids, tuple(numbers)


@pytest.fixture
def write(tmp_path):
    def write(text, name="text.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("bom", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("name", "tokens", "words"),
    [
        ("ptb/ptb.valid.txt", 73_760, 6_021),
        ("ptb/ptb.test.txt", 82_430, 6_048),
        ("wikitext2/wiki.valid.tokens", 217_646, 13_776),
    ],
)
def test_real_files_have_their_known_counts(real_data, write, name, tokens, words, newline, bom):
    corpus = fl.text.read(write(bom + (real_data / name).read_bytes().replace(b"\n", newline)))
    assert (len(corpus.tokens), len(set(corpus.vocab) - {"<eos>"})) == (tokens, words)
    assert (corpus.tokens.tolist(), corpus.vocab.tokens) == classic(real_data / name)
    assert corpus.tokens.dtype == np.uint16


@given(
    st.lists(st.sampled_from([*SPACES, *"ab\n\n  é€😀\u200b\u2030¢\u3001", "<eos>", "a" * 7, "b" * 8])),
    st.integers(1, 40),
)
def test_words_are_those_of_str_split_wherever_pieces_end(tmp_path_factory, parts, piece):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_bytes("".join([*parts, "a"]).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "PIECE_LENGTH", piece)
        corpus = fl.text.read(path)
    assert (corpus.tokens.tolist(), corpus.vocab.tokens) == classic(path)


@pytest.mark.parametrize(("distinct", "dtype"), [(256, "u1"), (257, "u2"), (65_536, "u2"), (70_001, "i4")])
def test_the_smallest_type_that_fits_and_no_wrap_around(write, distinct, dtype):
    path = write(" ".join(f"a-long-word-{number}" for number in range(distinct - 1)))
    corpus = fl.text.read(path)
    assert corpus.tokens.dtype == dtype
    assert corpus.tokens.tolist() == list(range(distinct))
    assert corpus.windows(distinct - 1)[0].target[-1] == distinct - 1
    assert fl.text.read(path, corpus.vocab).tokens.tolist() == list(range(distinct))


def test_text_is_streamed_even_without_line_breaks(write):
    fl.text.read(write("warm up", "small.txt"))
    path = write("one two three four " * 2_000_000)
    tracemalloc.start()
    corpus = fl.text.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(corpus) == 8_000_001
    assert peak < path.stat().st_size / 5


def test_specials_come_first(write):
    corpus = fl.text.read(write("b a\nb"), specials=["<ukn>", "<eos>"])
    assert corpus.vocab.tokens == ("<ukn>", "<eos>", "b", "a")
    assert corpus.tokens.tolist() == [2, 3, 1, 2, 1]


@pytest.mark.parametrize("text", ["", "\ufeff", " \r\n\n"])
@pytest.mark.parametrize("tokenizer", ["words", "characters"])
def test_an_empty_corpus_is_refused(write, text, tokenizer):
    with pytest.raises(fl.DataError, match=r"text\.txt is empty"):
        fl.text.read(write(text), tokenizer=tokenizer)
    assert len(fl.text.read([write(text), write("a", "other.txt")], tokenizer=tokenizer))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_text(write, suffix, module):
    text = "".join(f"line {number}\r\n" for number in range(500)).encode()
    packed = module.compress(text)
    assert fl.text.read(write(packed, f"a.txt.{suffix}")).tokens.tolist() == classic(write(text))[0]
    with pytest.raises(fl.DataError, match=rf"cut\.{suffix} is damaged or cut short"):
        fl.text.read(write(packed[:-20], f"cut.{suffix}"))


def test_json_lines_are_documents_and_never_prose(write):
    lines = '{"text": "a b", "id": 1}\n{"text": "b\\nc", "id": 2}\n'
    for path in (write(lines, "a.jsonl"), write(gzip.compress(lines.encode()), "a.json.gz")):
        corpus = fl.text.read(path)
        assert corpus.vocab.decode(corpus.tokens) == ["a", "b", "<eos>", "b", "<eos>", "c", "<eos>"]
    with pytest.raises(fl.DataError, match=r"text\.txt holds JSON"):
        fl.text.read(write(lines))
    with pytest.raises(fl.DataError, match=r"b\.jsonl is a table with the columns \['body'\]"):
        fl.text.read(write('{"body": "a"}\n', "b.jsonl"))


def test_a_catalogue_corpus_with_specials(write, tmp_path):
    write("b a\n", "ptb.train.txt"), write("a\n", "ptb.test.txt")
    train, test = (
        fl.text.load("ptb", split, tmp_path, False, specials=["<ukn>", "<eos>"])
        for split in ("train", "test")
    )
    assert train.vocab.tokens == test.vocab.tokens == ("<ukn>", "<eos>", "b", "a")
    assert test.tokens.tolist() == [3, 1]


def test_words_outside_a_given_vocabulary(write):
    vocab = fl.text.read(write("a b\n")).vocab
    other = write("b zebra\n", "other.txt")
    with pytest.raises(fl.DataError, match=r"other\.txt: 'zebra' is not in the vocabulary"):
        fl.text.read(other, vocab)
    assert fl.text.read(other, vocab.extended("<unk>")).tokens.tolist() == [1, 3, 2]


def test_several_files_run_end_to_end(write):
    corpus = fl.text.read([write("a b", "1.txt"), write("b c\n", "2.txt")])
    assert corpus.vocab.decode(corpus.tokens) == ["a", "b", "<eos>", "b", "c", "<eos>"]


def test_parquet_rows_are_lines(tmp_path, write):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"text": ["", " a b \n", "", "c"]}), tmp_path / "a.parquet")
    assert fl.text.read(tmp_path / "a.parquet").tokens.tolist() == classic(write("\n a b \n\nc"))[0]
    pyarrow.parquet.write_table(pyarrow.table({"body": ["a"]}), tmp_path / "b.parquet")
    with pytest.raises(fl.DataError, match=r"b\.parquet.*'text'"):
        fl.text.read(tmp_path / "b.parquet")


def test_characters_are_lossless(write):
    text = "naïve  €😀\n\nend"
    corpus = fl.text.read(write(text), tokenizer="characters")
    assert "".join(corpus.vocab.decode(corpus.tokens)) == text
    assert corpus.vocab.tokens == tuple(dict.fromkeys(text))
    assert corpus.vocab.decode(fl.text.read(write("den", "2.txt"), corpus.vocab).tokens) == ["d", "e", "n"]
    with pytest.raises(ValueError, match="does not fit"):
        fl.text.read(write(text), corpus.vocab, tokenizer="words")


def test_a_function_that_gives_tokens(write):
    path = write("Hi, you!\n\nhi")
    corpus = fl.text.read(path, tokenizer=lambda line: re.findall(r"\w+|\S", line.lower()))
    assert corpus.vocab.decode(corpus.tokens) == ["hi", ",", "you", "!", "<eos>", "<eos>", "hi", "<eos>"]
    assert fl.text.read(path, tokenizer=lambda line: [line]).vocab.tokens == ("Hi, you!", "<eos>", "", "hi")
    with pytest.raises(ValueError, match="pass that as tokenizer="):
        fl.text.read(path, corpus.vocab)
    with pytest.raises(TypeError, match="list of strings or ids"):
        fl.text.read(path, tokenizer=str.lower)


def test_a_function_that_gives_ids(write):
    corpus = fl.text.read(write("a😀\nb\n"), tokenizer=lambda line: [ord(letter) for letter in line])
    assert corpus.tokens.tolist() == [97, 0x1F600, 10, 98, 10]
    assert corpus.vocab is None
    with pytest.raises(ValueError, match="negative"):
        fl.text.read(write("a"), tokenizer=lambda line: [-1])


def test_a_hugging_face_tokenizer(write):
    tokenizers = pytest.importorskip("tokenizers")
    tokens = ["[PAD]", "[MASK]", "[UNK]", "the", "café", "play", "##s", "##ing", "."]
    model = tokenizers.models.WordPiece(
        {token: number for number, token in enumerate(tokens)}, unk_token="[UNK]"
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizers.Truncation(max_length=3)
    else:
        tokenizer.enable_truncation(3)
    lines = ["the cafés playing.\n", "\n", "zebra plays\n"]

    corpus = fl.text.read(write("".join(lines)), tokenizer=tokenizer)
    assert corpus.tokens.tolist() == [3, 4, 6, 5, 7, 8, 2, 5, 6]
    assert (list(corpus.vocab), corpus.vocab.pad, corpus.vocab.mask) == (tokens, 0, 1)
    assert tokenizer.truncation is not None
    rows = fl.text.sentences(fl.from_arrays(text=lines), None, 5, tokenizer=tokenizer)
    assert pickle.loads(pickle.dumps(rows))[2].input.tolist() == [2, 5, 6, 0, 0]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_refused_until_named(write, encoding):
    path = write("cafe au lait\n".replace("e", "e" if "le" in encoding else "é").encode(encoding))
    with pytest.raises(fl.DataError, match=r"text\.txt.*not utf-8"):
        fl.text.read(path)
    assert fl.text.read(path, encoding=encoding).vocab.tokens[1:] == ("au", "lait", "<eos>")


def test_bad_paths_and_an_endless_word(write, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.txt"):
        fl.text.read(tmp_path / "nowhere.txt")
    with pytest.raises(fl.DataError, match="not a regular file"):
        fl.text.read(tmp_path)
    monkeypatch.setattr(files, "LONGEST_UNBROKEN", 100)
    with pytest.raises(fl.DataError, match="over 100 characters"):
        fl.text.read(write("a" * 101))


def test_the_cache_follows_the_file_and_may_be_unwritable(write, monkeypatch):
    assert fl.text.read(write("a b a")).tokens.tolist() == [0, 1, 0, 2]
    path = write("c c d e")
    for _ in range(2):
        corpus = fl.text.read(path)
        assert corpus.vocab.decode(corpus.tokens) == ["c", "c", "d", "e", "<eos>"]
    monkeypatch.setenv("FEEDLINE_CACHE", str(path / "below-a-file"))
    assert fl.text.read(path).tokens.tolist() == [0, 0, 1, 2, 3]


def test_windows_pickle_by_reference(write):
    path = write(" ".join(map(str, range(50_000))))
    windows = fl.text.read(path).windows(8, lanes=4)
    pickled = pickle.dumps(windows)
    assert len(pickled) < 2000
    assert np.array_equal(pickle.loads(pickled).column("target"), windows.column("target"))
    write("shorter")
    with pytest.raises(fl.DataError, match="when it was pickled"):
        pickle.loads(pickled)


def test_a_corpus_of_ready_ids_is_checked():
    with pytest.raises(ValueError, match="only 2 tokens"):
        Corpus([0, 2], Vocabulary("ab"))
    with pytest.raises(TypeError, match="whole numbers"):
        Corpus([0.5])
