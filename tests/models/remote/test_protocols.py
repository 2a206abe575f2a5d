"""`python -m benchmarks.remote_models` runs the same requests against real servers."""

import math

import numpy as np
import pandas as pd
import pytest

import surewhy as sw
from tests.servers import Reply, serving

FRAME = pd.DataFrame(
    {
        "age": pd.array([30, None], "Int64"),
        "amount": [0.1, np.nan],
        "city": pd.Categorical(["Oslo", "Lima"]),
        "opened": pd.to_datetime(["2020-01-02", None]),
    }
)


def exchange(path, reply, batch, about=None, **options):
    """The answers, and the request's body."""
    with serving(lambda one: reply if one.content else about or Reply(status=404)) as server:
        answers = sw.Remote(server.url + path, **options)(batch)
    return answers, server.received[-1].body


def test_mlflow_gets_a_frame_by_column_name_and_anything_else_as_inputs():
    answers, body = exchange("/invocations", {"predictions": [1, 0.5]}, FRAME)
    first, second = body["dataframe_split"]["data"]
    assert answers.tolist() == [1, 0.5] and body["dataframe_split"]["columns"] == list(FRAME)
    assert first == [30, 0.1, "Oslo", "2020-01-02T00:00:00"]
    assert math.isnan(second.pop(1)) and second == [None, "Lima", None]
    assert exchange("/invocations", [1], np.eye(1))[1] == {"inputs": [[1]]}
    assert exchange("/score", [1], ["a text"], protocol="mlflow")[1] == {"inputs": ["a text"]}


def test_mlflows_records_name_the_classes():
    records = {"predictions": [{"no": 0.75, "yes": 0.25}, {"yes": 1.0, "no": 0.0}]}
    assert exchange("/invocations", records, FRAME)[0].to_dict("list") == {"no": [0.75, 0], "yes": [0.25, 1]}
    mixed = {"predictions": [{"label": "no", "risk": 0.2}] * 2}
    with pytest.raises(sw.RemoteError, match=r"'label', 'risk'\. Name the one"):
        exchange("/invocations", mixed, FRAME)
    assert exchange("/invocations", mixed, FRAME, output="risk")[0].tolist() == [0.2, 0.2]


@pytest.mark.parametrize("classes", [[-1, 1], [1, 2], [0, 1, 2], ["no", "yes"]])
def test_classes_make_whole_numbers_labels(classes):
    remote = sw.Remote(lambda x: np.where(x[:, 0] > 0, classes[-1], classes[0]), classes=classes)
    row = sw.explain(remote, np.ones(2), np.zeros((1, 2)), target=classes[-1])[0]
    assert row.values.tolist() == [1, 0] and row.outcome == classes[-1]


def test_classes_are_checked():
    with pytest.raises(sw.ModelOutputError, match="one probability for each class"):
        sw.Remote(lambda x: x + 3, classes=["no", "yes"])(np.eye(2))


def tensor(name, data, shape):
    return {"name": name, "datatype": "FP64", "shape": shape, "data": data}


def test_the_inference_protocol_sends_columns_where_nothing_is_declared():
    reply = {"outputs": [tensor("label", [0, 1], [2, 1]), tensor("p", [0.9, 0.1, 0.2, 0.8], [2, 2])]}
    answers, body = exchange("/v2/models/m/infer", reply, FRAME, output="p")
    assert answers.tolist() == [[0.9, 0.1], [0.2, 0.8]] and body["outputs"] == [{"name": "p"}]
    assert [(one["name"], one["datatype"], one["shape"], one["data"]) for one in body["inputs"]] == [
        ("age", "FP64", [2, 1], [30, None]),
        ("amount", "FP64", [2, 1], [0.1, None]),
        ("city", "BYTES", [2, 1], ["Oslo", "Lima"]),
        ("opened", "BYTES", [2, 1], ["2020-01-02T00:00:00", None]),
    ]


def test_the_inference_protocol_follows_the_models_metadata():
    reply, rows = {"outputs": [tensor("y", [1, 2], [2])]}, pd.DataFrame({"a": [1, 2], "b": [0.5, 3]})
    matrix = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]}
    sent = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [1, 0.5, 2, 3]}
    assert exchange("/v2/models/m/infer", reply, rows, matrix)[1] == {"inputs": [sent]}
    whole = {"inputs": [{"name": name, "datatype": "INT32", "shape": [-1]} for name in "ab"]}
    with pytest.raises(sw.RemoteError, match="'b' is INT32"):
        exchange("/v2/models/m/infer", reply, rows, whole)


def test_the_users_own_protocol():
    own = {"encode": lambda texts: {"q": texts[0]}, "decode": lambda reply: [reply["p"]], "max_rows": 1}
    answers, body = exchange("/chat", {"p": 0.5}, ["hi", "hi"], **own)
    assert answers.tolist() == [0.5, 0.5] and body == {"q": "hi"}
    with pytest.raises(sw.RemoteError, match=r"KeyError: 'p'. It was \{'error"):
        exchange("/chat", {"error": "busy"}, ["hi"], **own)


def test_too_few_answers_are_refused():
    with pytest.raises(sw.ModelOutputError, match="for a batch of 2"):
        exchange("/invocations", {"predictions": [1]}, FRAME)
