"""Running text and sentences through Hugging Face tokenizers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.text import files, seams
from tests.support.language import bare_tokenizer, prose, published_tokenizer, small_tokenizer

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("prefix_space", [False, True])
@pytest.mark.parametrize(("piece", "overlap"), [(7, 40), (100, 30), (1 << 18, 2048)])
def test_a_file_gets_the_ids_of_its_whole_text(tmp_path, monkeypatch, prefix_space, piece, overlap):
    monkeypatch.setattr(files, "PIECE_LENGTH", piece)
    monkeypatch.setattr(seams, "OVERLAP", overlap)
    text = "".join(prose(20)) + " " * 333 + "1234" * 90 + "if x:\n    y"
    (tmp_path / "code.txt").write_text(text, "utf-8")
    tokenizer = bare_tokenizer(prefix_space=prefix_space)
    assert (
        fl.text.read(tmp_path / "code.txt", tokenizer=tokenizer).tokens.tolist() == tokenizer.encode(text).ids
    )


def test_text_on_which_no_pieces_agree_is_refused(monkeypatch):
    monkeypatch.setattr(seams, "LONGEST_SEAMLESS", 50)
    with pytest.raises(fl.DataError, match="no break in over 50 characters"):
        list(seams.ids_of_whole(["abc"] * 99, lambda texts: [[len(text)] * len(text) for text in texts]))


def test_a_published_tokenizer_on_real_text(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PIECE_LENGTH", 5000)
    tokenizer = published_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = (
        "if x:\n    y\n" * 500 + (real_data / "wikitext2" / "wiki.valid.tokens").read_text("utf-8")[:30_000]
    )
    (tmp_path / "text.txt").write_text(text, "utf-8")
    corpus = fl.text.read(tmp_path / "text.txt", tokenizer=tokenizer)
    assert corpus.tokens.tolist() == tokenizer(text, verbose=False).input_ids
    assert (corpus.vocab.bos, corpus.vocab.eos) == (tokenizer.bos_token_id, tokenizer.eos_token_id)


@pytest.mark.parametrize("make", [bare_tokenizer, small_tokenizer])
def test_documents_and_sentences_end_with_the_end_token(tmp_path, make):
    tokenizer, texts = make(), ["the cat\n\n  sat", "y"]
    bare = getattr(tokenizer, "backend_tokenizer", tokenizer)
    first, second = ([*bare.encode(text).ids, bare.token_to_id("<|stop|>")] for text in texts)
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    assert fl.text.read(tmp_path / "a.parquet", tokenizer=tokenizer).tokens.tolist() == first + second
    rows = fl.text.sentences(fl.from_arrays(text=texts), None, 4, tokenizer=tokenizer)
    assert rows[1].target.tolist() == [*second, -100, -100]


def test_a_tokenizer_written_in_python():
    tokenizer = pytest.importorskip("transformers").ByT5Tokenizer()
    rows = fl.text.tokenize(fl.from_arrays(text=["né"]), tokenizer)
    assert rows[0].input_ids.tolist() == tokenizer("né").input_ids
