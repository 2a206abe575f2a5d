"""A model that would be explained as another one is handled, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import surewhy as sw

RNG = np.random.default_rng(0)
TRAIN = pd.DataFrame(RNG.normal(size=(40, 3)), columns=["day", "price", "stock"])
NEW = pd.DataFrame(RNG.normal(size=(5, 3)), columns=TRAIN.columns, index=range(100, 105))
TRUTH = ((NEW - TRAIN.mean()) * [1, 2, 0]).to_numpy()


def honest(rows):
    return rows["day"] + 2 * rows["price"]


def sorting(rows):
    return honest(rows.sort_values("day")).to_numpy()


FAULTS = {
    "sorted them|sort them": sorting,
    "reads their index|read their index": lambda rows: honest(rows) + rows.index.to_numpy() / 10,
    "scale them by the batch": lambda rows: honest(rows) - honest(rows).mean(),
}
CALLS = [
    lambda model, rows: sw.explain(model, rows, TRAIN),
    lambda model, rows: sw.reasons(model, rows, TRAIN, decision=sw.Decision(at_least=9)),
    lambda model, rows: sw.counterfactuals(model, rows, TRAIN, target=(2, None)),
    lambda model, rows: sw.audit.stability(model, rows, TRAIN),
    lambda model, rows: sw.audit.scaffolding(model, pd.concat([rows, TRAIN, TRAIN])),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("rows", [NEW, NEW[:1], NEW.reset_index(drop=True)])
def test_the_cause_is_named(call, cause, rows):
    with pytest.raises(sw.InputError, match=cause):
        call(FAULTS[cause], rows)


def test_the_remedy_works_and_answers_that_keep_their_index_are_put_back_in_order():
    assert np.allclose(sw.explain(sorting, NEW, TRAIN, batch_size=1).values, TRUTH)
    assert np.allclose(sw.explain(lambda rows: honest(rows.sort_values("day")), NEW, TRAIN).values, TRUTH)


def test_columns_in_two_orders_are_refused_only_if_the_model_reads_them_by_position():
    backwards = TRAIN[TRAIN.columns[::-1]]
    assert np.allclose(sw.explain(honest, NEW, backwards).values, TRUTH[:, ::-1])
    with pytest.raises(sw.InputError, match="Put both in the model's order"):
        sw.explain(lambda rows: rows.to_numpy() @ [1, 2, 0], NEW, backwards)


def test_categories_in_two_orders_are_refused_if_the_model_reads_their_codes():
    train = TRAIN.assign(home=pd.Categorical(["own", "rent"] * 20))
    new = NEW.assign(home=pd.Categorical(["rent"] * 5))
    with pytest.raises(sw.InputError, match="types and categories"):
        sw.explain(lambda rows: rows["home"].cat.codes.to_numpy(), new, train)


def test_a_text_model_that_sorts_by_length_is_refused():
    with pytest.raises(sw.InputError, match="batch_size=1"):
        sw.explain(lambda texts: sorted(map(len, texts)), "one two three four five six")


def test_a_random_model_is_not_mistaken_for_one_of_those():
    # It would take 17 lucky answers in a row: under 1 in 10,000 for all these runs together.
    for seed in range(200):
        rng = np.random.default_rng(seed)
        explainer = sw.Explainer(
            lambda rows, rng=rng: 1.0 * (rng.random(len(rows)) < 0.3), TRAIN, eager=False
        )
        assert len(explainer.bind(NEW[:1])) == 1


def test_the_class_explained_is_the_one_that_predict_gives():
    class Cautious(LogisticRegression):
        def predict(self, rows):
            return np.where(self.predict_proba(rows)[:, 2] > 0.05, "c", super().predict(rows))

    model = Cautious().fit(TRAIN, np.array(list("abc"))[np.digitize(TRAIN["day"], [-0.5, 0.5])])
    targets = [row.target for row in sw.explain(model, TRAIN[:12], TRAIN)]
    assert targets == list(model.predict(TRAIN[:12])) != list(LogisticRegression.predict(model, TRAIN[:12]))


def test_a_torch_tensor_may_come_from_another_network():
    import torch

    hidden = torch.ones(2, 3, requires_grad=True) * 2
    assert np.allclose(sw.explain(lambda x: x.sum(dim=1), hidden, sw.Array(torch.zeros(3))).values, 2)
