"""`Remote`: a URL or a function whose calls are slow, paid for, or apt to fail."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from surewhy.arguments import check_between, check_count
from surewhy.errors import InputError, ModelOutputError
from surewhy.models.evaluator import CALLER
from surewhy.models.model import Lineage, Model
from surewhy.models.remote.answering import Run
from surewhy.models.remote.functions import call_function, code_of, name_of_function
from surewhy.models.remote.protocols import ServedModel
from surewhy.models.remote.sending import Sender
from surewhy.models.remote.store import AnswerStore

_URL_TIMEOUT = 60.0
_FEWEST_BACKGROUND = 200  # rows; the error of a smaller sample cannot be estimated well


class Remote:
    """A model behind a URL, or any function whose calls are dear. It is usable wherever a model is.

    Each answer is kept as it arrives, so a run that fails, is killed or meets `max_calls` loses only the
    requests that were under way. Stored answers never hide a random model, and some are asked again to check
    that the model is still the same. A *call* is one input. See docs/remote-models.md.

    Args:
        model: A URL, a function of a batch, or any other model.
        cache: A file for the answers, which processes may share. By default they last as long as this object.
        concurrency: The most requests at once, per process. Give 1 for a function that threads cannot share.
        retries: How often to repeat a request after a failure that may pass, such as HTTP 429 or a timeout.
        max_rows: The most inputs in one request. By default requests grow with the run, up to 1,000.
        max_calls: The most inputs to send, over all uses of this object and its copies in worker processes.
            Retries count. One more raises `CallLimitError`.
        max_background: Shapley values against a larger background use a random sample of this many rows, and
            their intervals include the error of that. None scores every row.
        timeout: Seconds to wait for one request. The default is 60 for a URL, and no limit for a function.
        classes: The classes whose probabilities, or whose labels, the model returns.
        version: Any text that changes when the model does. Answers are shared only within one version. For a
            function, the default is its code.
        token_env: The name of the environment variable that holds a bearer token.
        headers: Further HTTP headers. A value may name an environment variable as ${NAME}, as may the URL's
            password and query.
        protocol: "mlflow" or "oip" (the Open Inference Protocol), where the URL's ending does not tell.
            "openai" is a language model's server, for `surewhy.cite`.
        output: The name of the one to explain, where the server has several outputs.
        encode, decode: For another protocol: a function from a batch to the request's JSON, and one from the
            reply's JSON to the answers.

    >>> import surewhy as sw
    >>> model = Remote(lambda texts: [text.count("good") for text in texts], max_calls=1000)
    >>> sw.explain(model, "good film")[0].values.tolist()
    [1.0, 0.0]
    """

    def __init__(
        self,
        model: Any,
        *,
        cache: str | os.PathLike[str] | None = None,
        concurrency: int = 8,
        retries: int = 5,
        max_rows: int | None = None,
        max_calls: int | None = None,
        max_background: int | None = 5_000,
        timeout: float | None = None,
        classes: Sequence[Any] | None = None,
        version: str | None = None,
        token_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        protocol: str | None = None,
        output: str | None = None,
        encode: Callable[[Any], Any] | None = None,
        decode: Callable[[Any], Any] | None = None,
    ) -> None:
        self._timeout = None if timeout is None else check_between("timeout", timeout)
        if isinstance(model, str):
            connection = {"token_env": token_env, "headers": headers, "timeout": timeout or _URL_TIMEOUT}
            self.model: Any = ServedModel(model, protocol, encode, decode, output, **connection)
            identity = [model, sorted((headers or {}).items()), output, code_of(encode), code_of(decode)]
        elif any(one is not None for one in (token_env, headers, protocol, output, encode, decode)):
            raise InputError("token_env, headers, protocol, output, encode and decode are for a URL only.")
        elif not (
            callable(model)
            or hasattr(model, "predict")
            or hasattr(model, "model")
            or isinstance(model, Model)
        ):
            raise TypeError(f"Remote takes a URL, a function or a model, not {type(model).__name__}.")
        else:
            self.model, identity = model, [code_of(model) if version is None else None]
        self.__name__ = model.name if isinstance(model, Model) else name_of_function(self.model)
        self._identity = ascii([self.__name__, version, identity])
        self._classes = None if classes is None else _checked_classes(classes)
        self._max_background = _optional_count("max_background", max_background, _FEWEST_BACKGROUND)
        limits = _optional_count("max_rows", max_rows), _optional_count("max_calls", max_calls)
        concurrency, retries = check_count("concurrency", concurrency), check_count("retries", retries, 0)
        self._sender = Sender(AnswerStore(cache), concurrency, retries, *limits)
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_runs")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock, self._runs = Lock(), WeakKeyDictionary[Any, dict[str, Run]]()

    def __repr__(self) -> str:
        return f"Remote({self.__name__!r})"

    @property
    def n_calls(self) -> int:
        """The inputs sent so far, by this object and its copies. Answers from the cache are not counted."""
        return self._sender.store.calls

    @property
    def max_calls(self) -> int | None:
        """It may be raised, to go on after a `CallLimitError`."""
        return self._sender.max_calls

    @max_calls.setter
    def max_calls(self, limit: int | None) -> None:
        self._sender.max_calls = _optional_count("max_calls", limit)

    def __call__(self, batch: Any) -> Any:
        """The model's answers, as an array, or as a frame if it names its outputs."""
        if not callable(self.model):
            raise TypeError(f"{self.__name__} is no function. To call it yourself, wrap one of its methods.")
        return self._answer("call", self.model, batch)

    def applied_to(self, inner: Model) -> Model:
        """With every call to `inner` going through here. Its gradients would not, so they are withheld."""
        role = "call" if inner.function == self.model else "scores"
        named = {} if self._classes is None else {"classes": self._classes, "scale": "probability"}
        return replace(
            inner,
            function=partial(self._answer, role, inner.function),
            predict=inner.predict and partial(self._answer, "predict", inner.predict),
            name=inner.name if inner.classes or inner.columns else self.__name__,
            module=None,
            is_remote=True,
            max_background=self._max_background,
            lineage=Lineage(),
            **named,  # type: ignore[arg-type]
        )

    def _answer(self, role: str, function: Callable[[Any], Any], batch: Any) -> Any:
        caller = CALLER.get()
        with self._lock:
            runs = self._runs.setdefault(self if caller is None else caller.model.lineage, {})
            if role not in runs or (caller is None and runs[role].is_spoilt):
                identity = blake2b(f"{self._identity} {role}".encode()).digest()
                runs[role] = Run(self.__name__, identity, self._sender)
        served = isinstance(function, ServedModel)
        answers = runs[role].answer(
            function if served else partial(call_function, function, self._timeout), batch, caller
        )
        if hasattr(answers, "columns") and self._classes and set(answers.columns) == set(self._classes):
            answers = answers[self._classes]
        if self._classes and role != "predict":
            _check_against(self._classes, np.asarray(answers))
        return answers


def _optional_count(name: str, value: object, least: int = 1) -> int | None:
    return None if value is None else check_count(name, value, least)


def _checked_classes(classes: Sequence[Any]) -> list[Any]:
    listed = np.asarray(classes, dtype=object).ravel().tolist()
    if len(set(listed)) < max(len(listed), 2):
        raise InputError(f"classes must list two or more different classes, not {classes!r}.")
    return listed


def _check_against(classes: list[Any], answers: Any) -> None:
    width = answers[0].size
    if width == 1 and answers.dtype.kind != "f" and set(answers.ravel().tolist()) <= set(classes):
        return
    fits = len(classes) == max(width, 2) and answers.dtype.kind in "biuf"
    if not fits or answers.min() < 0 or answers.max() > 1 + 1e-6:
        raise ModelOutputError(
            f"classes is {classes!r}, but the model gives answers such as {answers[0].tolist()!r}. It must "
            "give one probability for each class, or a label. For logits, use surewhy.Probabilities."
        )
