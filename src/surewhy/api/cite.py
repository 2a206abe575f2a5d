"""`cite`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from surewhy.arguments import Seed
from surewhy.attribution.engine.request import ExplainOptions, Request
from surewhy.attribution.engine.run import explain_all
from surewhy.attribution.estimators.screen import Screen
from surewhy.attribution.maskers.passages import BoundPassages
from surewhy.attribution.maskers.text_units import split
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.chat import checked_chat, plain_prompt
from surewhy.models.evaluator import Evaluator
from surewhy.models.language_models import sentence_scorer
from surewhy.results.citations import Citations

_FIRST_BUDGET, _FURTHER_BUDGET, _MOST_BUDGET = 64, 32, 512  # model calls: for one sentence, and each other


def cite(
    language_model: Any,
    messages: Sequence[Mapping[str, Any]] | str,
    sources: Sequence[str] | Mapping[Any, str] | str,
    answer: str | None = None,
    *,
    tokenizer: Any = None,
    model_name: str | None = None,
    top: int | None = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Citations:
    """Find the passages that each sentence of a language model's answer rests on.

    Passages are deleted from the messages, and all else stays. Each call scores the whole answer, so its
    sentences share one set of calls. A value is a passage's Shapley value for the log-probability of the
    sentence, given the sentences before it. Where the budget cannot value every passage, `Screen` picks some
    and the rest count as one. It shows what the model relied on, and not whether the answer is true.

    Args:
        language_model: A causal or encoder-decoder transformers model, a text-generation pipeline, or the
            name or folder of one. Or the URL of an OpenAI-compatible server that returns a prompt's
            log-probabilities, perhaps in a `Remote`. Or a function from a list of dicts of "messages" and
            "sentences" to one log-probability for each sentence of each.
        messages: The chat that the model was sent. It may hold the passages, or "{sources}" where they go.
            Otherwise they go before the user's last message.
        sources: A list of passages, a dict of them by name, or one text whose sentences are the passages.
        answer: What the model wrote. The default is a last message of the assistant's.
        tokenizer: One, or its name. By default a local model's is loaded by the model's name. With one, a
            server is asked at /completions.
        model_name: Which of a server's models to ask.
        top: How many passages to value for each sentence. By default, those that seem to matter.
        budget: The most model calls. The default is 64, and 32 more for each further sentence.
        confidence, rng, progress: As in `surewhy.explain`.

    >>> def model(inputs):
    ...     return [[-0.1 if "Lyon" in one["messages"][0]["content"] else -5.0] for one in inputs]
    >>> result = cite(model, "Where is Zorb?", ["Zorb is a firm.", "It is in Lyon."], "In Lyon.")
    >>> [(one.index, one.value) for one in result.sources(0)]
    [(1, 4.9)]
    """
    chat, answer = checked_chat(messages, answer)
    # White space goes with the sentence after it, as it does with a token.
    cuts = [0, *(end for _, end in split(answer, "sentences")[:-1]), len(answer)]
    sentences = [answer[start:end] for start, end in pairwise(cuts)]
    given = {"top": top, "budget": budget, "confidence": confidence, "rng": rng, "progress": progress}
    options = ExplainOptions(method=Screen(raising=True)).updated(given)
    if budget is None:
        usual = _FIRST_BUDGET + _FURTHER_BUDGET * (len(sentences) - 1)
        options = options.updated({"budget": max(min(usual, _MOST_BUDGET), 20 * (top or 0) * len(sentences))})
    bound = BoundPassages(chat, sources, sentences)
    ends = bound.render([(0, Perturbations(np.array([[True], [False]]).repeat(len(bound.passages), axis=1)))])
    model = sentence_scorer(language_model, tokenizer, model_name, ends)
    result = explain_all(Request(bound, Evaluator(model), None, options), "passages")
    return Citations(
        result.by_row[0],
        tuple(one.strip() for one in sentences),
        bound.passages,
        " ".join(plain_prompt([one for one in ends[1]["messages"] if one["role"] == "user"][-1:]).split()),
        result.settings,
        result.n_evaluations,
    )
