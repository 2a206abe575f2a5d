"""One URL that takes POST requests, and the only host that its credentials reach."""

import json
import ssl
import time
import weakref
from collections.abc import Mapping
from contextlib import closing
from decimal import Decimal
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import numpy as np

from surewhy.arguments import check_between
from surewhy.caching import Cache
from surewhy.errors import InputError, RemoteError
from surewhy.models.remote.credentials import Credentials, without_secrets
from surewhy.models.remote.retries import status_error

_LONGEST_QUOTE = 400
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CHECK_CREDENTIALS = "Check the credentials: token_env (--token-env) names the variable that holds a token."
_REMEDIES = {
    401: _CHECK_CREDENTIALS,
    403: _CHECK_CREDENTIALS,
    404: "Check the URL.",
    405: "Check the URL.",
    413: "Lower max_rows (--max-rows).",
}


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def as_json(body: Any) -> bytes:
    """With arrays, tensors and images as nested lists, and dates in ISO 8601."""
    return json.dumps(body, separators=(",", ":"), default=_plain).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist") or hasattr(value, "__array_interface__"):
        return (value if hasattr(value, "tolist") else np.asarray(value)).tolist()
    raise RemoteError(f"JSON cannot hold a {type(value).__name__}. Give an encode that converts it.")


class Endpoint:
    """Posts JSON and returns the JSON reply. Threads may share it, and it pickles without its credentials.

    `token_env` names the environment variable that holds a bearer token. The values of `headers`, and the
    URL's password and query, may name others as ${NAME}. `timeout` is in seconds, for one request.
    Each failure is a `RemoteError`; `Retrier().run(lambda: endpoint.post(body))` repeats those that may pass.
    """

    def __init__(
        self,
        url: str,
        *,
        token_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 60.0,
    ) -> None:
        if not _names_a_host(url):  # not quoted, since a URL that does not parse cannot be cleaned
            raise InputError("The URL must be http://host/path or https://host/path, with an optional :port.")
        self.name = without_secrets(url)  # what results and messages call it
        self._credentials = Credentials(url, token_env, headers)
        self._timeout, self._pool = check_between("timeout", timeout), Cache[Any](1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": Cache[Any](1)}

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r})"

    def post(self, body: Any) -> Any:
        """One try. `body` is bytes, or anything that `as_json` takes."""
        return self._send("POST", body if isinstance(body, bytes) else as_json(body))

    def get(self) -> Any:
        return self._send("GET", b"")

    def _send(self, method: str, content: bytes) -> Any:
        import httpx2

        try:
            response, text = self._exchange(method, content)
        except httpx2.RequestError as error:
            failure = self._unreached(error)
        else:
            return self._reply(response, text)
        raise failure  # outside the handler, since httpx2's error holds the request and its credentials

    def quoted(self, text: str) -> str:
        """Something that the server said, fit for a message."""
        return " ".join(self._credentials.hidden_in(text).split())[:_LONGEST_QUOTE]

    def _exchange(self, method: str, content: bytes) -> tuple[Any, str]:
        import httpx2

        url, own = self._credentials.read()
        headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "surewhy"})
        headers.update(own)
        limits = {"timeout": httpx2.Timeout(self._timeout).as_dict()}
        request = httpx2.Request(method, url, headers=headers, content=content, extensions=limits)
        deadline, parts = time.monotonic() + self._timeout, []
        with closing(self._pool.get(None, self._open_pool).handle_request(request)) as response:
            for part in response.iter_bytes():
                parts.append(part)
                if time.monotonic() > deadline:  # httpx2 limits each read, and a reply may trickle
                    raise httpx2.ReadTimeout("")
        return response, b"".join(parts).decode("utf-8-sig", "replace")

    def _open_pool(self) -> Any:
        """A bare transport follows no redirect, keeps no cookie and, unlike a client, logs no URL."""
        import httpx2

        # A proxy can read plain HTTP, credentials and all. For HTTPS it carries only an encrypted tunnel.
        parts = urlsplit(self.name)
        direct = parts.scheme != "https" or parts.hostname in _LOOPBACK or proxy_bypass(parts.netloc)
        proxy = None if direct else getproxies().get("https")
        pool = httpx2.HTTPTransport(
            verify=True if parts.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )
        weakref.finalize(self, pool.close)
        return pool

    def _unreached(self, error: Exception) -> RemoteError:
        import httpx2

        if isinstance(error, httpx2.TimeoutException):
            return RemoteError(f"{self.name} gave no answer in timeout={self._timeout:g} s.", transient=True)
        lasting = isinstance(error, httpx2.LocalProtocolError) or "CERTIFICATE_VERIFY_FAILED" in str(error)
        cause = self.quoted(f"{type(error).__name__}: {error}")
        return RemoteError(f"{self.name} cannot be reached ({cause}).", transient=not lasting)

    def _reply(self, response: Any, text: str) -> Any:
        status, opening = response.status_code, f"{self.name} answered HTTP {response.status_code}"
        if response.is_success:
            try:
                return json.loads(text)
            except ValueError:
                pass
            raise RemoteError(f"{opening}, but not in JSON: {self.quoted(text)!r}. Check the URL.", status)
        if "Location" in response.headers and status < HTTPStatus.BAD_REQUEST:
            place = self.quoted(response.headers["Location"].partition("?")[0])
            raise RemoteError(
                f"{opening}, a redirect to {place}. None is followed, so that rows and credentials reach "
                "only the host that you named. If you trust that address, give it as the URL.",
                status,
            )
        # A refusal of credentials often quotes part of them, which could not be recognised and hidden.
        said = "" if _REMEDIES.get(status) == _CHECK_CREDENTIALS else self.quoted(text)
        message = f"{opening}{f' ({said})' if said else ''}. {_REMEDIES.get(status, '')}"
        raise status_error(message.strip(), status, response.headers)


def _names_a_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return is_url(url) and bool(parts.hostname) and parts.port != 0 and len(url.split()) == 1
    except ValueError:
        return False
