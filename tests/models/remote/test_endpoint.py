import logging
import pickle
import time
import traceback
from base64 import b64encode
from email.utils import formatdate
from threading import Event

import pytest

import surewhy as sw
from surewhy.models.remote.endpoint import Endpoint
from surewhy.models.remote.retries import Retrier, status_error
from tests.servers import Reply, serving

SECRET = "s3cr/et+value"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", SECRET + "\n")


def post(endpoint, retries=5):
    return Retrier(retries).run(lambda: endpoint.post({"a": 1}))


def failure_of(endpoint, retries=5):
    with pytest.raises(sw.RemoteError) as caught:
        post(endpoint, retries)
    assert caught.value.__context__ is None or isinstance(caught.value.__context__, sw.RemoteError)
    return "".join(traceback.format_exception(caught.value))


def in_turn(*replies):
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_a_passing_failure_is_retried(status):
    with serving(in_turn(Reply(status=status), Reply(status=status), [7])) as server:
        assert post(Endpoint(server.url)) == [7]
    assert [one.body for one in server.received] == [{"a": 1}] * 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 413, 422, 501])
def test_a_lasting_failure_is_not(status):
    with serving(in_turn(Reply(status=status))) as server:
        assert f"HTTP {status}" in failure_of(Endpoint(server.url))
    assert len(server.received) == 1


def test_retries_run_out():
    with serving(in_turn(Reply("busy", 503))) as server:
        assert "(busy). That was try 3 of 3" in failure_of(Endpoint(server.url), 2)
    assert len(server.received) == 3


def test_a_timeout_is_retried():
    released = Event()
    with serving(lambda _: [1] if len(server.received) > 1 else released.wait(30)) as server:
        assert post(Endpoint(server.url, timeout=0.2)) == [1]
        released.set()


def test_retry_after_is_honoured():
    times, replies = [], in_turn(Reply(status=429, headers={"Retry-After": 0.2}), [1])
    with serving(lambda request: times.append(time.monotonic()) or replies(request)) as server:
        post(Endpoint(server.url))
    assert times[1] - times[0] >= 0.2


def test_retry_after_may_be_a_date_and_a_spent_quota_is_not_waited_for():
    later = formatdate(time.time() + 7200, usegmt=True)
    assert status_error("", 429, {"Retry-After": later}).retry_after == pytest.approx(7200, abs=60)
    assert status_error("", 429, {"Retry-After": "soon"}).retry_after is None
    with serving(in_turn(Reply(status=429, headers={"Retry-After": later}))) as server:
        assert "asks for a wait of 7," in failure_of(Endpoint(server.url))


def test_a_rate_limit_that_lets_others_through_uses_up_no_retries():
    retrier, tries = Retrier(1), []

    def crowded_out():
        tries.append(retrier.run(lambda: "another thread's answer"))
        if len(tries) < 6:
            raise status_error("", 429, {})

    retrier.run(crowded_out)


def test_credentials_are_sent_but_never_kept_logged_or_echoed(caplog):
    caplog.set_level(logging.DEBUG)
    with serving(lambda one: Reply({"path": one.path, "headers": dict(one.headers)}, 400)) as server:
        url = server.url.replace("//", "//ann:${MODEL_KEY}@") + "/score?version=2&sig=${MODEL_KEY}"
        endpoints = [
            Endpoint(url, headers={"X-Api-Key": "${MODEL_KEY}"}),
            Endpoint(server.url, token_env="MODEL_KEY"),
        ]
        shown = [failure_of(one) + repr(one) + str(pickle.dumps(one)) for one in endpoints]
        failure_of(pickle.loads(pickle.dumps(endpoints[1])))
    basic, (first, second, third) = b64encode(f"ann:{SECRET}".encode()).decode(), server.received
    assert first.path == "/score?version=2&sig=s3cr%2Fet%2Bvalue"
    assert (first.headers["Authorization"], first.headers["X-Api-Key"]) == (f"Basic {basic}", SECRET)
    assert second.headers["Authorization"] == third.headers["Authorization"] == f"Bearer {SECRET}"
    assert all("s3cr" not in text and basic not in text for text in [*shown, caplog.text])


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("http://ann:s3cr@127.0.0.1/", {}),
        ("http://s3cr@127.0.0.1/", {}),
        ("http://ann:s3cr/et@127.0.0.1/", {}),
        ("http://127.0.0.1/?api_key=s3cr", {}),
        ("http://127.0.0.1/", {"headers": {"Authorization": "Bearer s3cr"}}),
        ("http://127.0.0.1/", {"token_env": "s3cr"}),
        ("http://127.0.0.1/", {"headers": {"X-Key": "${NOT_SET}"}}),
        ("http://${MODEL_KEY}/", {}),
        ("ftp://127.0.0.1/", {}),
    ],
)
def test_a_written_or_missing_credential_is_refused_without_being_quoted(url, options):
    with pytest.raises(sw.InputError) as caught:
        Endpoint(url, **options)
    assert "s3cr" not in str(caught.value)


def test_no_redirect_is_followed_and_no_proxy_sees_plain_http(monkeypatch):
    with (
        serving(in_turn([1])) as other,
        serving(in_turn(Reply(status=307, headers={"Location": f"{other.url}/new?sig=s3cr"}))) as server,
    ):
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        message = failure_of(Endpoint(server.url, token_env="MODEL_KEY"))
    assert f"a redirect to {other.url}/new." in message and "s3cr" not in message
    assert len(server.received) == 1 and not other.received


def test_a_page_in_place_of_an_answer():
    with serving(in_turn("<html>Sign in</html>")) as server:
        assert "not in JSON: '<html>Sign in" in failure_of(Endpoint(server.url))
