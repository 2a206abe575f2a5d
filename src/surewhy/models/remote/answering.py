"""Answer batches from the store where that is safe, and buy the rest.

surewhy learns that a model is random by asking one input several times in one request. So the n-th asking is
a *draw* of its own, bought and stored apart, and a rerun replays the model's noise with its answers. Once two
draws have differed, none is used twice in the run, so that errors stay independent between requests too.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock, RLock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from surewhy.arrays import AnyArray
from surewhy.errors import ModelOutputError, RemoteError, listing
from surewhy.models.evaluator import Evaluator
from surewhy.models.remote.batches import digests
from surewhy.models.remote.sending import Sender
from surewhy.models.remote.store import AnswerLine, StoredLines
from surewhy.models.remote.verification import Verification, is_slight, largest_gap, repeats_to_see_noise
from surewhy.statistics.repeated_outputs import evenly

_SCALE_LINES = 200  # answers that are kept to tell rounding from a real gap


class _Askings:
    """How often each input has been asked, in eight bytes for each asking."""

    def __init__(self) -> None:
        self._sorted: AnyArray = np.empty(0, np.uint64)

    def number(self, inputs: Sequence[bytes]) -> list[int]:
        """How many askings of the same input came before each one."""
        keys = np.frombuffer(b"".join(one[:8] for one in inputs), np.uint64)
        order = np.argsort(keys, kind="stable")
        keys, counts = keys[order], np.empty(len(keys), int)
        starts = self._sorted.searchsorted(keys)
        earlier = self._sorted.searchsorted(keys, "right") - starts
        counts[order] = earlier + np.arange(len(keys)) - keys.searchsorted(keys)
        self._sorted = np.insert(self._sorted, starts, keys)
        return counts.tolist()


@dataclass
class _Request:
    askings: _Askings = field(default_factory=_Askings)
    has_checked: bool = False  # that the model is still up and the same, which each request does once


@dataclass
class _Question:
    """One batch on its way to being answered."""

    call: Callable[[Any], Any]
    batch: Any
    whole: bool
    inputs: list[bytes]
    draws: list[int]
    found: StoredLines
    lines: dict[int, AnswerLine] = field(default_factory=dict)


class Run:
    """One model's answers to one `Explainer`, or to one call of a function such as `explain`."""

    def __init__(self, name: str, identity: bytes, sender: Sender) -> None:
        self._name, self._identity, self._sender, self._store = name, identity, sender, sender.store
        self._lock, self._receiving, self._n_answered = RLock(), Lock(), 0
        self._requests = WeakKeyDictionary[Evaluator, _Request]()
        self._verifications: dict[int, Verification] = {}
        self._own: int | None = None  # the purchase that this run adds to
        self._columns: list[Any] | None = None
        self._scale: list[AnswerLine] = []
        self._noise, self._askings_if_random = 0.0, _Askings()
        self._noise_seen_live = 0.0  # as against `_noise`, which stored answers may have shown
        self.is_spoilt = False  # it has used answers of another model

    def answer(self, call: Callable[[Any], Any], batch: Any, caller: Evaluator | None) -> Any:
        """An array with one line per input, or a frame if the model names its outputs."""
        self._refuse_if_spoilt()
        inputs = digests(batch, self._identity)
        with self._lock:
            request = _Request() if caller is None else self._requests.setdefault(caller, _Request())
            draws = self._draws(inputs, request)
        whole = caller is not None and caller.tests_batches
        question = _Question(call, batch, whole, inputs, draws, self._store.find(inputs))
        try:
            while len(question.lines) < len(inputs):
                self._attempt(question, request)
        except Exception:
            request.has_checked = False
            raise
        self._n_answered += len(inputs)
        self._remember_scale(question)
        self._watch_for_noise(question)
        return self._assembled([question.lines[i] for i in range(len(inputs))])

    def _draws(self, inputs: list[bytes], request: _Request) -> list[int]:
        """From 0 up within a request. A random model's go from -1 down, through the whole run."""
        if self._noise:
            return [-1 - count for count in self._askings_if_random.number(inputs)]
        return request.askings.number(inputs)

    def _attempt(self, question: _Question, request: _Request) -> None:
        """Buy what is not stored, and use what is unless a check of its purchase fails."""
        by_purchase = defaultdict[int | None, list[int]](list)
        with self._lock:
            for i in range(len(question.inputs)):
                if i not in question.lines:
                    by_purchase[self._source(question, i, question.draws[i])].append(i)
            missing = by_purchase.pop(None, [])
            hits = {
                self._verification(purchase): places for purchase, places in by_purchase.items() if purchase
            }
            checks = {one: self._to_check(question, one, places, request) for one, places in hits.items()}
        checked = [i for places in checks.values() for i in places]
        fresh = dict(zip(missing + checked, self._buy(question, missing, checked), strict=True))
        question.lines |= {i: fresh[i] for i in missing}
        with self._lock:
            for one, places in hits.items():
                stored = {
                    i: question.found[question.inputs[i]][one.purchase.id, question.draws[i]] for i in places
                }
                if checks[one]:
                    self._check(question, one, {i: (stored[i], fresh[i]) for i in checks[one]})
                if not one.rejected:
                    one.n_served += sum(question.inputs[i] not in one.checked for i in places)
                    question.lines |= stored
                    self._columns = self._columns or one.purchase.columns

    def _source(self, question: _Question, i: int, draw: int) -> int | None:
        """The purchase to take a stored answer from: this run's own, or one in use, or else the largest."""
        holders = [
            self._verification(purchase)
            for purchase, number in question.found[question.inputs[i]]
            if number == draw
        ]
        ranks = [
            (one.own, bool(one.checked), one.purchase.size, one.purchase.id)
            for one in holders
            if not one.rejected
        ]
        return max(ranks)[-1] if ranks else None

    def _verification(self, purchase: int) -> Verification:
        if purchase not in self._verifications:
            self._verifications[purchase] = Verification(
                self._store.purchase(purchase), purchase == self._own
            )
        return self._verifications[purchase]

    def _to_check(
        self, question: _Question, one: Verification, places: list[int], request: _Request
    ) -> list[int]:
        distinct = {question.inputs[i]: i for i in places}
        unchecked = [i for digest, i in distinct.items() if digest not in one.checked]
        count = min(max(one.checks_due(len(places)), 0), len(unchecked))
        had_checked, request.has_checked = request.has_checked, True
        return [unchecked[j] for j in evenly(len(unchecked), count)] or ([] if had_checked else places[:1])

    def _check(
        self, question: _Question, one: Verification, pairs: dict[int, tuple[AnswerLine, AnswerLine]]
    ) -> None:
        stored, fresh = (list(lines) for lines in zip(*pairs.values(), strict=True))
        if not (gap := largest_gap(stored, fresh, self._scale)):
            one.checked.update(question.inputs[i] for i in pairs)
            return
        noise = 0.0 if math.isinf(gap) else self._live_noise(question, pairs)
        if not noise and (one.own or one.purchase.noise) and is_slight(gap, fresh + self._scale):
            noise = gap
        if not noise or one.differs_beyond(noise, stored, fresh):
            one.rejected = True
            if one.n_served or one.own:
                self.is_spoilt = True
                self._store.discard(one.purchase.id)
                self._refuse_if_spoilt()
        elif one.purchase.noise:
            one.checked.update(question.inputs[i] for i in pairs)
        else:  # its repeats all agree, so they would hide the noise
            one.rejected = True
            self._note_noise(noise)

    def _live_noise(self, question: _Question, pairs: dict[int, tuple[AnswerLine, AnswerLine]]) -> float:
        """Does the model now vary by itself, on inputs whose stored and fresh answers differ?"""
        differing = [i for i, (stored, fresh) in pairs.items() if stored != fresh]
        for count in repeats_to_see_noise([*(fresh for _, fresh in pairs.values()), *self._scale]):
            if not self._noise_seen_live:
                places = [differing[j] for j in evenly(len(differing), count)]
                again = self._buy(question, [], places)
                self._noise_seen_live = largest_gap([pairs[i][1] for i in places], again, self._scale)
        return self._noise_seen_live

    def _refuse_if_spoilt(self) -> None:
        if self.is_spoilt:
            raise RemoteError(
                f"{self._name} no longer gives some of its stored answers, and this run has used others of "
                "them. They are now dropped from the cache. Run again, with a new Explainer if you keep one."
            )

    def _buy(self, question: _Question, missing: list[int], checks: list[int]) -> list[AnswerLine]:
        """The answers for these places in the batch. Those for `missing` are stored as they arrive."""
        places = missing + checks
        fresh: list[AnswerLine] = [[]] * len(places)

        def receive(part: range, lines: list[AnswerLine], columns: list[Any] | None) -> None:
            with self._receiving:
                own = self._own_purchase(columns)
                fresh[part.start : part.stop] = lines = self._in_column_order(lines, columns)
                # A NaN may be a passing fault, which must not come back with every rerun.
                kept = [
                    (question.inputs[i], question.draws[i], line)
                    for i, line in zip(missing[part.start : part.stop], lines, strict=False)
                    if _is_sound(line)
                ]
                self._store.add(own, kept)
                for digest, draw, line in kept:
                    question.found[digest][own, draw] = line

        parts = self._sender.split(question.batch, len(places), self._n_answered, question.whole)
        self._sender.send(question.call, question.batch, places, parts, receive)
        if not all(map(_is_sound, fresh[len(missing) :])):
            raise ModelOutputError("The model returned NaN or infinity for an input that it answered before.")
        return fresh

    def _remember_scale(self, question: _Question) -> None:
        if len(self._scale) < _SCALE_LINES:
            lines = [line for i, line in question.lines.items() if not question.draws[i] and _is_sound(line)]
            self._scale = (self._scale + lines)[:_SCALE_LINES]

    def _own_purchase(self, columns: list[Any] | None) -> int:
        if self._own is None:
            self._columns, self._own = columns, self._store.open_purchase(columns)
            self._note_noise(self._noise)
        return self._own

    def _in_column_order(self, lines: list[AnswerLine], columns: list[Any] | None) -> list[AnswerLine]:
        """Records that are built from a ranking list their classes in any order."""
        if columns == self._columns:
            return lines
        if set(columns or ()) != set(self._columns or ()):
            raise RemoteError(
                f"{self._name} named its outputs {listing(self._columns or ())} in one reply and "
                f"{listing(columns or ())} in another. It must give the same ones each time."
            )
        order = [(columns or []).index(name) for name in self._columns or ()]
        return [[line[j] for j in order] for line in lines]

    def _watch_for_noise(self, question: _Question) -> None:
        """Compare each answer with the draw before it. A rerun does too, and so asks for the same draws."""
        first, again = [], []
        with self._lock:
            for i, draw in enumerate(question.draws):
                previous = draw - 1 if draw > 0 else draw + 1
                if draw and (source := self._source(question, i, previous)) and _is_sound(question.lines[i]):
                    first.append(question.found[question.inputs[i]][source, previous])
                    again.append(question.lines[i])
            if len({len(line) for line in first + again}) == 1:
                self._note_noise(largest_gap(first, again, self._scale))

    def _note_noise(self, gap: float) -> None:
        self._noise = max(self._noise, gap)
        if gap and self._own is not None:
            self._store.note_noise(self._own, self._noise)

    def _assembled(self, lines: list[AnswerLine]) -> Any:
        if len(widths := {len(line) for line in lines}) > 1:
            raise ModelOutputError(f"The model returned {listing(widths)} outputs for different inputs.")
        answers: AnyArray = np.array(lines)
        if self._columns is None:
            return answers[:, 0] if widths == {1} else answers
        import pandas as pd

        return pd.DataFrame(answers, columns=self._columns)


def _is_sound(line: AnswerLine) -> bool:
    """One label, or finite numbers."""
    if len(line) == 1 and isinstance(line[0], str):
        return True
    return all(isinstance(cell, int | float) and math.isfinite(cell) for cell in line)
