"""`Remote` against real model servers on loopback: equal results, faults and a kill, and concurrency.

    python -m benchmarks.remote_models [equal] [faults] [speed] [bare] [--mlserver PATH]

It needs `pip install mlflow`. A proxy in this process stands before MLflow's server: it adds the latency and
the faults, and bills every row that the server has scored, whether or not the answer reached the client.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import joblib
import numpy as np
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import surewhy as sw
from surewhy.cli.walkthrough import simulate
from tests.servers import Reply, serving

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
ROWS, LABELS = simulate(1_000)
CLASSES, TEXTS = sorted(set(LABELS)), list(ROWS.select_dtypes(exclude="number"))
NUMBERS = ROWS.drop(columns=TEXTS).astype(float)
GAPPY = ROWS.astype({TEXTS[0]: object}).assign(income=ROWS["income"].mask(ROWS.index % 7 == 0))
GAPPY.loc[::9, TEXTS[0]] = np.nan
BUDGET, TIMEOUT, LATENCY = 2_000, 3.0, 0.05


def linear():
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(NUMBERS, LABELS)


def pipeline():
    texts = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder())
    columns = make_column_transformer(
        (texts, TEXTS), remainder=make_pipeline(SimpleImputer(), StandardScaler())
    )
    return make_pipeline(columns, LogisticRegression()).fit(GAPPY, LABELS)


def explain(model, table=NUMBERS):
    return sw.explain(model, table[:5], table, budget=BUDGET, progress=False)


def locally(model):
    """As a black box, since a served model cannot be read."""
    return sw.Remote(lambda rows: model.predict_proba(rows), classes=CLASSES, max_rows=10**5, concurrency=1)


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        return listener.getsockname()[1]


def exchange(port, method, path, content=None):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, content, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return Reply(response.read().decode(), response.status)


@contextmanager
def running(command, port, ready, **settings):
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True, **settings
    )
    try:
        while process.poll() is None:
            try:
                if exchange(port, "GET", ready).status == 200:
                    break
            except ConnectionError:
                pass
            time.sleep(0.3)
        yield port
    finally:
        os.killpg(process.pid, 9)


def mlflow_server(model, folder, table=None):
    import mlflow

    signature = None if table is None else mlflow.models.infer_signature(table)
    settings = {"pip_requirements": [], "serialization_format": "cloudpickle", "signature": signature}
    mlflow.sklearn.save_model(model, folder, pyfunc_predict_fn="predict_proba", **settings)
    port, path = free_port(), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        folder,
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        "--env-manager",
        "local",
    ]
    return running(command, port, "/ping", env=os.environ | {"PATH": path})


class Proxy:
    def __init__(self, port, latency=0.0, faults=None):
        self.port, self.latency, self.faults = port, latency, faults
        self.billed, self.injected, self.kill_at, self.victim = 0, {}, None, None
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            kinds, chances = [None, 429, 500, 503, "timeout"], [0.93, 0.025, 0.02, 0.02, 0.005]
            fault = None if self.faults is None else kinds[self.faults.choice(len(kinds), p=chances)]
            self.injected[fault] = self.injected.get(fault, 0) + 1
        if isinstance(fault, int):
            return Reply(status=fault, headers={"Retry-After": 1} if fault == 429 else {})
        reply = exchange(self.port, "POST", "/invocations", request.content)
        with self._lock:
            self.billed += len(request.body["dataframe_split"]["data"])
            if self.victim and self.billed >= self.kill_at:
                self.victim.kill()
        time.sleep(TIMEOUT + 1 if fault else self.latency)
        return reply


def gap(ours, theirs):
    return max(
        np.abs(getattr(ours, name) - getattr(theirs, name)).max() for name in ("values", "low", "high")
    )


def equal(folder, mlserver):
    model, decision = pipeline(), sw.Decision(favourable=CLASSES[1])
    for name, table in [("signed", GAPPY), ("unsigned", None)]:
        with mlflow_server(model, f"{folder}/{name}", table) as port:
            remote = sw.Remote(
                f"http://127.0.0.1:{port}/invocations", classes=CLASSES, max_rows=5_000, concurrency=1
            )
            largest = gap(explain(remote, GAPPY), explain(locally(model), GAPPY))
            print(f"MLflow, {name}: largest gap {largest:.1g}")
            print(
                "  one row of missing values:",
                np.abs(remote(GAPPY[:1]) - model.predict_proba(GAPPY[:1])).max(),
            )
            for function in (sw.reasons, sw.counterfactuals) if table is not None else ():
                ours, theirs = (
                    function(f, GAPPY[:8], GAPPY, decision=decision, progress=False)
                    for f in (remote, locally(model))
                )
                print(f"  {function.__name__} read alike:", list(map(str, ours)) == list(map(str, theirs)))
    if mlserver:
        joblib.dump(model, f"{folder}/model.joblib")
        ports = {f"{kind}_port": free_port() for kind in ("http", "grpc")}
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "metrics_endpoint": None, "debug": False}
        Path(folder, "settings.json").write_text(json.dumps(ports | settings))
        about = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel"}
        Path(folder, "model-settings.json").write_text(json.dumps(about))
        with running([mlserver, "start", folder], ports["http_port"], "/v2/models/m/ready") as port:
            url = f"http://127.0.0.1:{port}/v2/models/m/infer"
            remote = sw.Remote(url, classes=CLASSES, output="predict_proba", max_rows=5_000, concurrency=1)
            table = GAPPY.dropna(subset=TEXTS)
            print(f"MLServer: largest gap {gap(explain(remote, table), explain(locally(model), table)):.1g}")


def client(url, cache):
    return explain(sw.Remote(url, cache=cache, classes=CLASSES, timeout=TIMEOUT))


def timed(url, concurrency):
    remote = sw.Remote(url, classes=CLASSES, concurrency=int(concurrency))
    explain(locally(linear()))  # so that imports are not timed
    start = time.perf_counter()
    explain(remote)
    print(time.perf_counter() - start)


def in_own_process(name, *arguments):
    script = f"import sys; from benchmarks.remote_models import {name}; {name}(*sys.argv[1:])"
    return [sys.executable, "-c", script, *arguments]


def faults(folder, port):
    local = locally(linear())
    truth, needed = explain(local), local.n_calls
    for seed, share in enumerate((0.25, 0.5, 0.9)):
        proxy, cache = Proxy(port, faults=np.random.default_rng(seed)), f"{folder}/{seed}.db"
        with serving(proxy) as server:
            url, proxy.kill_at = f"{server.url}/invocations", share * needed
            proxy.victim = subprocess.Popen(in_own_process("client", url, cache))
            assert proxy.victim.wait() == -9
            time.sleep(1)  # for the requests that were under way to be billed
            before, proxy.victim = proxy.billed, None
            result = client(url, cache)
        again, injected = proxy.billed - needed, {name: n for name, n in proxy.injected.items() if name}
        print(
            f"killed after {before:,} of {needed:,} answers: {again} paid twice, "
            f"{again / needed:.1%} of all and {again / before:.1%} of those before the kill; "
            f"largest gap {gap(result, truth):.1g}; {injected}"
        )


def without_mlflow():
    """The same model and latency from a server that takes almost no CPU, so other work matters less."""
    scaler, regression = linear()

    def answer(request):
        time.sleep(LATENCY)
        rows = (np.array(request.body["dataframe_split"]["data"]) - scaler.mean_) / scaler.scale_
        return {"predictions": expit(rows @ regression.coef_[0] + regression.intercept_).tolist()}

    return answer


def speed(name, answer):
    seconds = {}
    for concurrency in (1, 8):
        with serving(answer) as server:
            command = in_own_process("timed", f"{server.url}/invocations", str(concurrency))
            seconds[concurrency] = float(subprocess.check_output(command))
        print(f"{name}, {concurrency} at once: {len(server.received)} requests, {seconds[concurrency]:.1f} s")
    print(f"{seconds[1] / seconds[8]:.1f} times as fast, at a load of {os.getloadavg()[0]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["equal", "faults", "speed", "bare"])
    parser.add_argument("--mlserver", help="The mlserver program, with mlserver-sklearn.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "equal" in options.parts:
            equal(folder, options.mlserver)
        if "bare" in options.parts:
            speed("bare server", without_mlflow())
        if {"faults", "speed"} & set(options.parts):
            with mlflow_server(linear(), f"{folder}/linear") as port:
                if "faults" in options.parts:
                    faults(folder, port)
                if "speed" in options.parts:
                    speed("MLflow", Proxy(port, LATENCY))


if __name__ == "__main__":
    main()
