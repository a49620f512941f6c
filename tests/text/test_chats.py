import itertools
import json

import pytest

import feedline as fl
from tests.support.language import CHATML, published_tokenizer, small_tokenizer

pytestmark = pytest.mark.kernels

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = [
    ("user", "the cat"),
    ("assistant", "the cat "),
    ("user", "assistant\nif x:"),
    ("assistant", "naïve 猫"),
]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]


@pytest.fixture
def table(tmp_path):
    def table(*rows):
        (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return fl.read.table(tmp_path / "chats.jsonl")

    return table


def answers_in(row, tokenizer):
    assert ((row.labels == row.input_ids) | (row.labels == -100)).all()
    runs = itertools.groupby(row.labels.tolist(), lambda label: label >= 0)
    return [tokenizer.decode(list(labels)) for learnt, labels in runs if learnt]


def assert_as_transformers_marks(rows, tokenizer, chats):
    """The reference is `transformers` itself, with SmolLM2's template marked for it."""
    marked = tokenizer.chat_template.replace(
        "+ message['content'] + '<|im_end|>' + ",
        "}}{% if message.role == 'assistant' %}{% generation %}{{ message.content + '<|im_end|>' }}"
        "{% endgeneration %}{% else %}{{ message.content + '<|im_end|>' }}{% endif %}{{ ",
    )
    for row, chat in zip(rows.select("input_ids", "labels"), chats, strict=True):
        theirs = tokenizer.apply_chat_template(chat, chat_template=marked, return_assistant_tokens_mask=True)
        assert row.input_ids.tolist() == theirs["input_ids"]
        assert (row.labels >= 0).tolist() == theirs["assistant_masks"]


def test_real_sharegpt_chats(real_data):
    path, tokenizer = real_data / "documents" / "glaive_toolcall_en_demo.json", published_tokenizer(SMOL)
    roles = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}
    chats = [
        [{"role": roles[turn["from"]], "content": turn["value"]} for turn in row["conversations"]]
        for row in json.loads(path.read_bytes())
    ]
    rows = fl.text.tokenize(fl.read.table(path), tokenizer, chat="conversations")
    assert (len(rows), tokenizer.decode(rows.column("input_ids").ravel()).count("<|im_start|>user")) == (
        300,
        746,
    )
    assert_as_transformers_marks(rows.subset(slice(100)), tokenizer, chats[:100])


def test_real_alpaca_instructions_keep_their_inputs(real_data):
    path, tokenizer = real_data / "documents" / "alpaca_en_demo.json", published_tokenizer(SMOL)
    given = json.loads(path.read_bytes())
    asked = [row["instruction"] + (row["input"] and "\n\n" + row["input"]) for row in given]
    chats = [
        [{"role": "user", "content": prompt}, {"role": "assistant", "content": row["output"]}]
        for prompt, row in zip(asked, given, strict=True)
    ]
    rows = fl.text.tokenize(fl.read.table(path), tokenizer, prompt="instruction", completion="output")
    assert (len(rows), sum(map(bool, rows.column("input")))) == (999, 412)
    assert_as_transformers_marks(rows.subset(slice(200)), tokenizer, chats[:200])


def test_every_shape_gives_the_same_row(table):
    tokenizer = small_tokenizer()
    sharegpt = [{"from": {"user": "human"}.get(role, "gpt"), "value": text} for role, text in TURNS]
    parts = [{"role": role.title(), "content": [{"type": "text", "text": text}]} for role, text in TURNS]
    for chat in (MESSAGES, sharegpt, parts, json.dumps(MESSAGES)):
        [row] = fl.text.tokenize(table({"chat": chat}), tokenizer, chat="chat")
        assert row.input_ids.tolist() == tokenizer.apply_chat_template(MESSAGES)["input_ids"]
        assert answers_in(row, tokenizer) == ["the cat <|stop|>", "naïve 猫<|stop|>"]
    weighted = table({"chat": [MESSAGES[0], {**MESSAGES[1], "weight": 0}, *MESSAGES[2:]]})
    assert answers_in(fl.text.tokenize(weighted, tokenizer, chat="chat")[0], tokenizer) == [
        "naïve 猫<|stop|>"
    ]
    [row] = fl.text.tokenize(
        table({"p": MESSAGES[:3], "c": MESSAGES[3:]}), tokenizer, prompt="p", completion="c"
    )
    assert answers_in(row, tokenizer) == ["naïve 猫<|stop|>"]


@pytest.mark.parametrize(
    ("change", "answers"),
    [
        ("{{ message.content | trim }} ", ["the cat <|stop|>", "naïve 猫 <|stop|>"]),
        ("{{ '<think>' * loop.last }}{{ message.content }}", ["the cat <|stop|>", "naïve 猫<|stop|>"]),
        (
            "{% generation %}{{ message.content * loop.last }}{% endgeneration %}{{ message.content }}",
            ["naïve 猫"],
        ),
    ],
    ids=["trims", "treats the last specially", "marks its answers"],
)
def test_other_templates_are_followed_and_cached_apart(table, change, answers):
    dataset, tokenizer = table({"messages": MESSAGES}), small_tokenizer()
    fl.text.tokenize(dataset, tokenizer, chat="messages")
    tokenizer.chat_template = CHATML.replace("{{ message.content }}", change)
    [row] = fl.text.tokenize(dataset, tokenizer, chat="messages")
    assert row.input_ids.tolist() == tokenizer.apply_chat_template(MESSAGES)["input_ids"]
    assert answers_in(row, tokenizer) == answers


def test_system_prompts_tools_and_calls_reach_the_template(table):
    calls = "{{ message.content }}{% for call in message.tool_calls or [] %}{{ call.function.name }}(){% endfor %}"
    tokenizer = small_tokenizer(
        "{{ tools[0].function.name }}" + CHATML.replace("{{ message.content }}", calls)
    )
    call = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "add"}}]}
    chat = [MESSAGES[0], call, {"role": "tool", "content": "3"}, MESSAGES[3]]
    dataset = table({"messages": chat, "system": "Be brief.", "tools": '[{"name": "add"}]'})
    [row] = fl.text.tokenize(dataset, tokenizer, chat="messages")
    assert tokenizer.decode(row.input_ids).startswith("add<|start|>system\nBe brief.<|stop|>")
    assert answers_in(row, tokenizer) == ["add()<|stop|>", "naïve 猫<|stop|>"]


def test_completions_without_a_template():
    dataset, tokenizer = fl.from_arrays(q=["the cat's "], a=["naïve y"]), small_tokenizer()
    [row] = fl.text.tokenize(dataset, tokenizer, prompt="q", completion="a", template=False)
    assert row.input_ids.tolist() == tokenizer("the cat's naïve y<|stop|>").input_ids
    assert answers_in(row, tokenizer) == [" naïve y<|stop|>"]
    [row] = fl.text.tokenize(fl.from_arrays(q=["a"], a=["b"]), str.encode, prompt="q", completion="a", end=0)
    assert row.labels.tolist() == [-100, 98, 0]


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        (None, "'messages'.* missing"),
        ([{"role": "narrator", "content": "a"}], "the role 'narrator' in message 1"),
        ([MESSAGES[0], {"role": "assistant"}], "no text as the content of message 2"),
        ([{"role": "system", "content": "a"}], "template refuses it: no system"),
    ],
)
def test_a_bad_chat_is_named(table, chat, message):
    tokenizer = small_tokenizer("{{ raise_exception('no system') if messages[0].role == 'system' }}" + CHATML)
    with pytest.raises(fl.DataError, match=rf"chats\.jsonl.*{message}"):
        fl.text.tokenize(table({"messages": MESSAGES}, {"messages": chat}), tokenizer, chat="messages")
