"""Questions about invented people, with their sources planted among 20 to 100 sentences of the same kind."""

from dataclasses import dataclass

import numpy as np

NAMES = """Anna Boris Clara David Elena Felix Grace Henry Irene Jacob Karen Louis Maria Nathan Olga Peter Rosa
Simon Tessa Victor Wendy Adam Bella Carl Diana Eric Fiona George Helen Ivan Julia
Kevin Laura Martin Nina Oscar"""
# Two ways to state each fact, the question, and the possible answers.
FACTS = [
    (
        "{} lives in {}.",
        "The home of {} is in {}.",
        "where does {} live",
        "Paris Rome Berlin Madrid Vienna Dublin Oslo Cairo Tokyo Lima Boston Sydney",
    ),
    (
        "{} works as a {}.",
        "The job of {} is {}.",
        "what is the job of {}",
        "doctor teacher pilot farmer lawyer baker nurse driver chef dentist singer judge",
    ),
    (
        "{} was born in {}.",
        "The birth year of {} is {}.",
        "in what year was {} born",
        " ".join(map(str, range(1950, 2000, 3))),
    ),
    (
        "{} plays the {}.",
        "The instrument of {} is the {}.",
        "which instrument does {} play",
        "piano violin guitar flute drums cello harp trumpet organ banjo",
    ),
    (
        "{} has a pet {}.",
        "The pet of {} is a {}.",
        "what pet does {} have",
        "dog cat rabbit parrot turtle horse snake goat hamster lizard",
    ),
    (
        "{} speaks {}.",
        "The language of {} is {}.",
        "which language does {} speak",
        "French German Spanish Italian Polish Greek Dutch Arabic Korean Turkish",
    ),
]
KINDS = ("one", "either", "both")  # one sentence holds the answer; two do; or each of two holds half of it


@dataclass(frozen=True)
class Question:
    kind: str
    sentences: list[str]
    planted: list[int]
    question: str
    answer: str

    @property
    def messages(self):
        return [
            {"role": "user", "content": f"Context: {' '.join(self.sentences)}\n\nQuestion: {self.question}"}
        ]


def question(seed):
    """Other sentences are about the same people and facts, and some give the same answer for someone else."""
    rng, kind, names = np.random.default_rng(seed), KINDS[seed % len(KINDS)], NAMES.split()
    size = round(20 * 5 ** rng.random())
    pairs = [(name, fact) for name in rng.choice(names, size // 3, replace=False) for fact in FACTS]
    facts = [(*pairs[i], rng.choice(pairs[i][1][3].split())) for i in rng.permutation(len(pairs))[:size]]
    sentences = [fact[rng.integers(2)].format(name, value) for name, fact, value in facts]
    asked = facts[: 1 + (kind == "both")]
    if kind == "either":
        name, fact, value = facts[0]
        sentences[:2] = [form.format(name, value) for form in fact[:2]]
    text = ", and ".join(fact[2].format(name) for name, fact, _ in asked)
    order = rng.permutation(size).tolist()
    return Question(
        kind,
        [sentences[i] for i in order],
        [order.index(i) for i in range(1 + (kind != "one"))],
        f"{text[0].upper()}{text[1:]}?",
        " and ".join(value for *_, value in asked),
    )
