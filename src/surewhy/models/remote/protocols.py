"""How a batch becomes a request to a model server, and its reply becomes answers."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from scipy.sparse import issparse

from surewhy.arguments import check_choice
from surewhy.caching import Cache
from surewhy.errors import InputError, RemoteError, listing
from surewhy.models.model import as_numpy
from surewhy.models.remote.batches import cells_by_column, is_frame
from surewhy.models.remote.endpoint import Endpoint
from surewhy.models.remote.openai import path_for, sentence_scores
from surewhy.tables.columns import is_missing

PROTOCOLS: dict[str, Any] = {
    "mlflow": "/invocations",
    "oip": "/infer",
    "openai": ("/completions", "/v1"),
}  # URLs' endings
_TENSOR_TYPES = {"b": "BOOL", "i": "INT64", "u": "INT64", "f": "FP64"}  # or else BYTES, which holds text


class ServedModel:
    """A function from a batch to a server's answers for it, in one request."""

    def __init__(
        self,
        url: str,
        protocol: str | None,
        encode: Callable[[Any], Any] | None,
        decode: Callable[[Any], Any] | None,
        output: str | None,
        **connection: Any,
    ) -> None:
        self.endpoint, parts = Endpoint(url, **connection), urlsplit(url)
        self.__name__, path = self.endpoint.name, parts.path.rstrip("/")
        check_choice("protocol", protocol, (None, *PROTOCOLS))
        self.protocol = protocol or next((one for one, end in PROTOCOLS.items() if path.endswith(end)), None)
        if self.protocol is None and not (encode and decode):
            raise InputError(
                f"Cannot tell how to talk to {self.__name__}. MLflow's URL ends in /invocations and the Open "
                "Inference Protocol's in /infer. Give protocol (--protocol), or else encode and decode."
            )
        if not all(one is None or callable(one) for one in (encode, decode)):
            raise TypeError(
                "encode and decode must be functions: of a batch, and of the server's JSON reply."
            )
        self._encode, self._decode, self._output = encode, decode, output
        self._about = Endpoint(parts._replace(path=path.removesuffix("/infer")).geturl(), **connection)
        self._below = {  # a language model's two endpoints, where the URL is the base of both
            end: Endpoint(parts._replace(path=path + end).geturl(), **connection)
            for end in ("/completions", "/chat/completions")
            if self.protocol == "openai" and not path.endswith("/completions")
        }
        self._declared = Cache[list[dict[str, Any]]](1)

    def __call__(self, batch: Any) -> Any:
        if self.protocol == "openai" and not (self._encode and self._decode):
            return [
                self._read(
                    self._below.get(path_for(one), self.endpoint).post(one["body"]),
                    partial(sentence_scores, one),
                )
                for one in batch
            ]
        if self._encode is not None:
            body = self._encode(batch)
        elif self.protocol == "mlflow":
            body = mlflow_request(batch)
        else:
            body = inference_request(batch, self._declared.get(None, self._declared_inputs), self._output)
        own = mlflow_answers if self.protocol == "mlflow" else inference_answers
        return self._read(self.endpoint.post(body), self._decode or partial(own, output=self._output))

    def _read(self, reply: Any, decode: Callable[[Any], Any]) -> Any:
        try:
            return decode(reply)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}."
        quoted = self.endpoint.quoted
        raise RemoteError(
            f"Cannot read the reply of {self.__name__}. {quoted(problem)} It was {quoted(str(reply))}"
        )

    def _declared_inputs(self) -> list[dict[str, Any]]:
        """Servers such as Triton take only the names and types in the model's metadata. Others list none."""
        try:
            about = self._about.get()
        except RemoteError as error:
            if error.transient:
                raise
            return []  # a gateway may pass on nothing but inference
        return (about.get("inputs") if isinstance(about, dict) else None) or []


def mlflow_request(batch: Any) -> dict[str, Any]:
    if not is_frame(batch):
        return {"inputs": batch.toarray() if issparse(batch) else batch}
    # NaN stays NaN, which MLflow's parser reads. As null, a column without any other value would arrive as
    # one of objects, and an imputer would pass over it.
    columns = [
        [None if is_missing(cell) and not isinstance(cell, float) else cell for cell in column]
        for column in cells_by_column(batch)
    ]
    return {"dataframe_split": {"columns": list(batch.columns), "data": list(zip(*columns, strict=True))}}


def mlflow_answers(reply: Any, output: str | None) -> Any:
    """A model that returns a frame gives one record per input, and one that returns a dict gives columns."""
    answers = reply["predictions"] if isinstance(reply, dict) else reply  # MLflow 1 sent a bare list
    if isinstance(answers, list) and answers and isinstance(answers[0], dict):
        answers = {name: [record[name] for record in answers] for name in answers[0]}
    return _chosen(answers, output) if isinstance(answers, dict) else answers


def inference_request(batch: Any, declared: list[dict[str, Any]], output: str | None) -> dict[str, Any]:
    """A frame goes as one tensor per column, unless the model declares a single matrix."""
    request: dict[str, Any] = {} if output is None else {"outputs": [{"name": output}]}
    by_name = {one["name"]: one for one in declared}
    if is_frame(batch):
        columns = dict(zip(map(str, batch.columns), cells_by_column(batch), strict=True))
        if len(declared) != 1 or declared[0]["name"] in columns:
            if absent := [name for name in by_name if name not in columns]:
                raise RemoteError(f"The model takes the inputs {listing(absent)}, which the table lacks.")
            tensors = [_tensor(name, columns[name], by_name.get(name, {})) for name in by_name or columns]
            return request | {"inputs": tensors, "parameters": {"content_type": "pd"}}  # for MLServer
        batch = list(zip(*columns.values(), strict=True))
    if len(declared) > 1:
        raise RemoteError(f"The model takes the inputs {listing(by_name)}. Give a frame with those columns.")
    cells = batch.toarray() if issparse(batch) else as_numpy(batch) if hasattr(batch, "detach") else batch
    return request | {"inputs": [_tensor(next(iter(by_name), "input-0"), cells, next(iter(declared), {}))]}


def _tensor(name: str, cells: Any, declared: Mapping[str, Any]) -> dict[str, Any]:
    array = np.array(cells, dtype=object)
    data = [None if is_missing(cell) else cell for cell in array.ravel().tolist()]
    present = [cell for cell in data if cell is not None]
    kind = _TENSOR_TYPES.get(np.array(present).dtype.kind, "BYTES")
    kind = declared.get("datatype", "FP64" if kind == "INT64" and len(present) < len(data) else kind)
    if "INT" in kind:
        if not all(isinstance(cell, int | float) and cell % 1 == 0 for cell in data):
            raise RemoteError(
                f"The input {name!r} is {kind}, and some value is not whole.", of_the_input=True
            )
        data = list(map(int, data))  # type: ignore[arg-type]
    shape = [*array.shape, 1] if array.ndim == 1 and len(declared.get("shape", "..")) > 1 else array.shape
    tensor = {"name": name, "shape": list(shape), "datatype": kind, "data": data}
    if kind == "BYTES" and not declared:
        is_date = all(hasattr(cell, "isoformat") for cell in present)
        tensor["parameters"] = {"content_type": "datetime" if is_date else "str"}
    return tensor


def inference_answers(reply: Any, output: str | None) -> Any:
    tensors = {
        one["name"]: np.array([math.nan if cell is None else cell for cell in one["data"]]).reshape(
            one["shape"]
        )
        for one in reply["outputs"]
    }
    return _chosen(tensors, output)


def _chosen(outputs: Mapping[str, Any], name: str | None) -> Any:
    """The named output, or the only one, or else several of one number each, side by side."""
    import pandas as pd

    if name in outputs or (name is None and len(outputs) == 1):
        return outputs[name or next(iter(outputs))]
    arrays = {key: np.asarray(one) for key, one in outputs.items()}
    if name is None and all(one.dtype.kind == "f" and one.size == len(one) for one in arrays.values()):
        # JSON has turned the classes 0 and 1 into texts.
        return pd.DataFrame(
            {int(key) if key.isdecimal() else key: one.ravel() for key, one in arrays.items()}
        )
    raise InputError(
        f"Its outputs are {listing(outputs)}. Name the one to explain as output (--output-name)."
    )
