"""Conversations in their usual shapes, and where a chat template puts their answers."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array
from feedline.errors import DataError
from feedline.text.huggingface import Pretrained
from feedline.text.seams import common_length

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function", "ipython")},
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response"), "tool"),
}
_WEIGHTS = ("weight", "loss_weight")
# From Unicode's private use area: no template trims it, escapes it or writes it.
_STAND_IN = "\ue000\uf8fe\ue000"
_MARKS_ANSWERS = re.compile(r"\{%-?\s*generation\s*-?%\}")


class Chat(NamedTuple):
    messages: list[Message]
    answers: list[int]
    """The places of the messages that are learnt."""
    tools: list[Any] | None


def messages_in(value: Any) -> list[Message]:
    """Messages with a `role` and a `content` string, from OpenAI's shape or ShareGPT's."""
    listed = _parsed(value)
    if not isinstance(listed, list) or not listed:
        raise DataError("is missing" if listed is None else f"must be a list of messages, not {value!r:.60}")
    return [_message(number, message) for number, message in enumerate(listed, 1)]


def chat_of(messages: list[Message], first_learnt: int, system: Any, tools: Any) -> Chat:
    """The assistant's messages from `first_learnt` on are learnt, but for those with a weight of 0."""
    if isinstance(system, str) and system and messages[0]["role"] != "system":
        messages, first_learnt = [{"role": "system", "content": system}, *messages], first_learnt + 1
    answers = [
        place
        for place, message in enumerate(messages)
        if place >= first_learnt and message["role"] == "assistant" and 0 not in map(message.get, _WEIGHTS)
    ]
    listed = _parsed(tools) or []
    if not isinstance(listed, list) or not all(isinstance(tool, Mapping) for tool in listed):
        raise DataError(f"'tools' must be a JSON list of objects, not {tools!r:.60}")
    wrapped = [tool if "function" in tool else {"type": "function", "function": tool} for tool in listed]
    return Chat(messages, answers, wrapped or None)


class Template:
    """A tokenizer's chat template. An answer is what the assistant writes, up to the token that ends its turn."""

    def __init__(self, tokenizer: Pretrained) -> None:
        if getattr(tokenizer.tokenizer, "sanitize_control_tokens", False):
            raise ValueError(
                "the answers cannot be found in sanitised chats: turn off sanitize_control_tokens"
            )
        self._tokenizer = tokenizer
        self.source = tokenizer.tokenizer.chat_template
        # Some tokenizers do not flag their end of turn as special, but all add it to the vocabulary.
        closers = sorted(
            (token.content for token in tokenizer.added_tokens if token.content.strip()), key=len
        )
        self._closer = re.compile(rf"\s*({'|'.join(map(re.escape, reversed(closers))) or '(?!)'})")

    def encode(self, chats: list[Chat]) -> list[tuple[list[int], Array]]:
        """The ids of each chat, and whether each of them is part of an answer."""
        texts = [self._render(chat.messages, chat.tools) for chat in chats]
        encoded = []
        for chat, text, (ids, offsets) in zip(
            chats, texts, self._tokenizer.encode_located(texts), strict=True
        ):
            starts, stops = np.array(offsets, np.int64).reshape(-1, 2).T
            learnt = np.zeros(len(ids), bool)
            for answer in chat.answers:
                start, stop = self._locate(chat, answer, text)
                learnt[stops.searchsorted(start, "right") : starts.searchsorted(stop)] = True
            encoded.append((ids, self._as_marked(chat, learnt)))
        return encoded

    def _render(self, messages: list[Message], tools: list[Any] | None, **options: Any) -> Any:
        try:
            return self._tokenizer.tokenizer.apply_chat_template(
                messages, tools, **{"tokenize": False, **options}
            )
        except Exception as error:  # A template raises what it likes, on roles that do not alternate for one.
            raise DataError(f"the chat template refuses it: {error}") from error

    def _locate(self, chat: Chat, answer: int, text: str) -> tuple[int, int]:
        """The characters that change when the answer is replaced, and the token that then closes the turn.

        Rendering ever longer starts of the chat would not do: templates treat the last message specially.
        """
        messages = list(chat.messages)
        messages[answer] = {"role": "assistant", "content": _STAND_IN}
        before, found, after = self._render(messages, chat.tools).partition(_STAND_IN)
        if not found:
            raise DataError(f"the chat template leaves out message {answer + 1}, which is an answer")
        start = _shared_start(text, before)
        stop = max(len(text) - _shared_start(text[::-1], after[::-1]), start)
        closer = self._closer.match(text, stop)
        return start, closer.end() if closer else stop

    def _as_marked(self, chat: Chat, learnt: Array) -> Array:
        """A template that marks its answers knows best, unless the chat leaves some of them out."""
        is_whole = len(chat.answers) == sum(message["role"] == "assistant" for message in chat.messages)
        if not (is_whole and isinstance(self.source, str) and _MARKS_ANSWERS.search(self.source)):
            return learnt
        options = {"tokenize": True, "return_dict": True, "return_assistant_tokens_mask": True}
        return np.array(self._render(chat.messages, chat.tools, **options)["assistant_masks"], bool)


def _shared_start(text: str, other: str) -> int:
    if text.startswith(other):
        return len(other)
    return common_length(*(np.frombuffer(each.encode("utf-32-le"), np.uint32) for each in (text, other)))


def _parsed(value: Any) -> Any:
    """A cell that holds a list: as Python's, as NumPy's from pandas, or as JSON from a CSV file."""
    if isinstance(value, np.ndarray | tuple):
        return list(value)
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _message(number: int, given: Any) -> Message:
    if not isinstance(given, Mapping):
        raise DataError(f"has {given!r:.60} for message {number}, which must have a role and a content")
    # Arrow gives every message all the fields that any of them has.
    message = {name: value for name, value in given.items() if value is not None}
    role, content = message.pop("from", message.get("role")), message.pop("value", message.get("content"))
    if str(role).lower() not in _ROLES:
        found = "no role" if role is None else f"the role {role!r:.60}"
        raise DataError(f"has {found} in message {number}: the known roles are {sorted(_ROLES)}")
    if isinstance(content, list | np.ndarray):
        parts = [_text_of(part) for part in content]
        content = "".join(parts) if all(isinstance(part, str) for part in parts) else parts
    if content is None and "tool_calls" in message:
        content = ""
    if not isinstance(content, str):
        raise DataError(f"has no text as the content of message {number}")
    return {**message, "role": _ROLES[role.lower()], "content": content}


def _text_of(part: Any) -> Any:
    if not isinstance(part, Mapping):
        return part
    return (part.get("text") or part.get("value") or "") if part.get("type") == "text" else None
