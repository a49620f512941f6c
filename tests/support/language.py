"""A small subword tokenizer that needs no download, and published ones where they can be had."""

import functools
import os

import numpy as np
import pytest

CHATML = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_WORDS = ["if", "x:", "\n", "\n\n", "    ", "y", "the", "cat's", "naïve", "猫", "1234", "sat.", " "]


def prose(count, seed=0, most=60):
    """Texts with indentation, blank lines and characters of several bytes."""
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(_WORDS, size)) for size in random.integers(1, most, count)]


def bare_tokenizer(specials=("<|stop|>",), prefix_space=False):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=320, special_tokens=list(specials), initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(prose(50), trainer)
    return tokenizer


def small_tokenizer(template=CHATML):
    fast = pytest.importorskip("transformers").PreTrainedTokenizerFast
    bare = bare_tokenizer(("<|start|>", "<|stop|>"))
    return fast(tokenizer_object=bare, eos_token="<|stop|>", chat_template=template)


def small_model(tokenizer):
    """Random weights, large enough that every prediction depends on what came before."""
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch").manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@functools.cache
def published_tokenizer(name):
    """From Hugging Face's own cache. FEEDLINE_TEST_DOWNLOADS=1 allows fetching it."""
    auto = pytest.importorskip("transformers").AutoTokenizer
    try:
        return auto.from_pretrained(name, local_files_only=not os.environ.get("FEEDLINE_TEST_DOWNLOADS"))
    except OSError:
        pytest.skip(f"{name} has not been downloaded: set FEEDLINE_TEST_DOWNLOADS=1")
