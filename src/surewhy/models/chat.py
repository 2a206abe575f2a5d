"""Chat messages, and the text that a language model reads before its answer."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from surewhy.errors import InputError

Message: TypeAlias = dict[str, Any]


def checked_chat(messages: Any, answer: Any) -> tuple[list[Message], str]:
    """A string is one message of the user's. A last message of the assistant's may be the answer."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    if not isinstance(messages, list | tuple):
        raise TypeError(f"messages must be a list of dicts or one string, not {type(messages).__name__}.")
    for number, one in enumerate(messages):
        if not (
            isinstance(one, Mapping)
            and isinstance(one.get("role"), str)
            and {"content", "tool_calls"} & set(one)
        ):
            raise TypeError(f'Message {number} is {one!r:.60}, not a dict with a "role" and a "content".')
    messages = [_with_plain_content(one, number) for number, one in enumerate(messages)]
    if messages and messages[-1]["role"] == "assistant":
        last = messages.pop().get("content")
        if answer is not None and str(last).strip() != str(answer).strip():
            raise InputError(
                "messages ends with the assistant's turn, which is not answer. Leave one of them out."
            )
        answer = last
    if not messages:
        raise InputError("messages holds no question. Give what the model was sent.")
    if not isinstance(answer, str):
        raise TypeError(f"answer must be the text that the model wrote, not {answer!r:.60}.")
    if not answer.strip():
        raise InputError("answer is blank. Give the text that the model wrote.")
    return messages, answer.strip()


def _with_plain_content(message: Mapping[str, Any], number: int) -> Message:
    """A content that is a list of text parts is joined by line breaks."""
    if isinstance(content := message.get("content"), str | None):
        return dict(message)
    try:
        return {**message, "content": "\n".join(part["text"] for part in content)}
    except (TypeError, KeyError):
        raise TypeError(f"Message {number} has the content {content!r:.60}. Give only text.") from None


def with_answer(messages: list[Message], answer: str) -> list[Message]:
    return [*messages, {"role": "assistant", "content": answer}]


def has_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def plain_prompt(messages: list[Message]) -> str:
    return "\n\n".join(
        one["content"] for one in messages if isinstance(one.get("content"), str) and one["content"]
    )


def text_before_answer(messages: list[Message], tokenizer: Any) -> str:
    """What a causal model continues: its template up to the answer, or without one the messages' texts."""
    if not has_template(tokenizer):
        prompt = plain_prompt(messages)
        return prompt if prompt[-1:].isspace() else prompt + (" " if prompt.endswith(":") else "\n")
    # A mark stands in for the answer, which might also be found in the template's own closing tokens.
    mark = "\ue000"
    before, found, _ = tokenizer.apply_chat_template(with_answer(messages, mark), tokenize=False).rpartition(
        mark
    )
    if not found:
        raise InputError(
            "The tokenizer's chat template leaves out the assistant's answer. Give another tokenizer."
        )
    return before
