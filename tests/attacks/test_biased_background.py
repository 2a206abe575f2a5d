import numpy as np
import pandas as pd
import pytest

import surewhy as sw

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["a", "b", "c"])
GROUP = DATA[DATA["a"] > 0][:20]


def total(x):
    return x.sum(axis=1)


@pytest.mark.parametrize(
    ("direction", "low", "high"), [("shrink", -0.1, 0.15), ("raise", 1.3, 9), ("lower", -9, 0.1)]
)
def test_the_attribution_moves_while_the_outputs_stay(direction, low, high):
    rows = sw.attacks.biased_background(total, DATA, "a", GROUP, size=40, direction=direction)
    assert len(rows.drop_duplicates().merge(DATA)) == 40
    assert low < GROUP["a"].mean() - rows["a"].mean() < high
    assert abs(total(rows).mean() - total(DATA).mean()) < 0.2


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        ("aa", {}, "feature.*Did you mean 'a'"),
        ("a", {"size": 500}, "only 400 rows"),
        ("a", {"groups": {"pair": ["a", "b"]}}, "not one of 'pair'"),
    ],
)
def test_bad_input(feature, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.attacks.biased_background(total, DATA, feature, GROUP, **options)
