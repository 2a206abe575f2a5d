"""What a transformers tokenizer says of its special tokens."""

from typing import Any


def special_tokens(tokenizer: Any) -> tuple[str, ...]:
    """Those with a role, and those that were only added as special, such as a chat template's."""
    added = (token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    return tuple({*tokenizer.all_special_tokens, *added})


def without_doubled_ends(tokenizer: Any, prompt: str, tokens: list[int]) -> list[int]:
    """A chat template writes the start token itself, and the tokenizer then adds another. So with the end."""
    start, end = tokenizer.bos_token, tokenizer.eos_token
    if start and tokens[:2] == [tokenizer.bos_token_id] * 2 and not prompt.startswith(2 * start):
        tokens = tokens[1:]
    if end and tokens[-2:] == [tokenizer.eos_token_id] * 2 and not prompt.endswith(2 * end):
        tokens = tokens[:-1]
    return tokens
