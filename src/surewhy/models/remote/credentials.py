"""Credentials are named as ${VARIABLE}, read from the environment for each request, and never shown."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

from surewhy.errors import InputError

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = re.compile(
    r"auth|credential|cookie|key|passw|pwd|secret|token|jwt|signature|^(code|sig)$", re.I
)
_URL = re.compile(r"(https?://)(?:[^\s/?#]*@)?([^\s?#'\"]*)(?:[?#][^\s'\"]*)?", re.I)
_HIDDEN = "[hidden]"


def without_secrets(text: str) -> str:
    """`text` with each URL cut down to its host and path.

    >>> without_secrets("POST https://ann:pw@example.com/score?sig=1f failed")
    'POST https://example.com/score failed'
    """
    return _URL.sub(r"\1\2", text)


class Credentials:
    """A URL and headers with ${VARIABLE} in place of each secret. It holds no secret itself."""

    def __init__(self, url: str, token_env: str | None, headers: Mapping[str, str] | None) -> None:
        self._url, self._headers = urlsplit(url), dict(headers or {})
        if token_env is not None:
            # The likeliest mistake is to give the token itself, so the value is never quoted.
            if not isinstance(token_env, str) or token_env not in os.environ:
                raise InputError(
                    "token_env must be the name of an environment variable that is set, such as MODEL_TOKEN, "
                    "and not the token itself."
                )
            self._headers["Authorization"] = f"Bearer ${{{token_env}}}"
        self._refuse_written_secrets()
        self.read()

    def read(self) -> tuple[str, dict[str, str]]:
        """The URL and the headers to send."""
        parts, headers = self._url, {name: _filled(value) for name, value in self._headers.items()}
        if basic := self._basic():
            headers["Authorization"] = f"Basic {basic}"
        query = _VARIABLE.sub(lambda found: quote(_value_of(found[1]), safe=""), parts.query)
        return parts._replace(
            netloc=parts.netloc.rpartition("@")[2], query=query, fragment=""
        ).geturl(), headers

    def hidden_in(self, text: str) -> str:
        """`text` without any secret that a server may have echoed, plainly or escaped."""
        names = _VARIABLE.findall(" ".join([self._url.geturl(), *self._headers.values()]))
        secrets = {self._basic(), *map(_value_of, names)} - {""}
        forms = {form for one in secrets for form in (one, quote(one, safe=""), json.dumps(one)[1:-1])}
        for form in sorted(forms | {form.replace("/", "\\/") for form in forms}, key=len, reverse=True):
            text = text.replace(form, _HIDDEN)
        return without_secrets(text.replace(f"?{self._url.query}", "") if self._url.query else text)

    def _basic(self) -> str:
        """RFC 7617's form of the URL's user and password."""
        if self._url.username is None:
            return ""
        user, password = (_filled(unquote(one or "")) for one in (self._url.username, self._url.password))
        return b64encode(f"{user}:{password}".encode()).decode()

    def _refuse_written_secrets(self) -> None:
        """They would end up in a shell's history, a report's command and every worker's copy of the model."""
        url, remedy = self._url, "Keep it in an environment variable, and write ${NAME} in its place."
        if _VARIABLE.search(url.netloc.rpartition("@")[2] + url.path):
            raise InputError("Only the URL's user, password and query may hold ${NAME}. Write out the rest.")
        if url.username is not None and not _VARIABLE.fullmatch(url.password or url.username):
            raise InputError(f"The URL holds a password or a token before the @. {remedy}")
        for name, _, value in (pair.partition("=") for pair in url.query.split("&")):
            if value and _SECRET_NAME.search(name) and not _VARIABLE.search(value):
                raise InputError(f"The URL's parameter {name!r} looks like a credential. {remedy}")
        for name, value in self._headers.items():
            if not (isinstance(name, str) and isinstance(value, str) and re.fullmatch(r"[\w-]+", name)):
                raise TypeError('headers must map names to texts, as in {"X-Api-Key": "${MODEL_KEY}"}.')
            if _SECRET_NAME.search(name) and not _VARIABLE.search(value):
                raise InputError(f"The header {name!r} looks like a credential. {remedy}")


def _filled(template: str) -> str:
    return _VARIABLE.sub(lambda found: _value_of(found[1]), template)


def _value_of(name: str) -> str:
    value = os.environ.get(name, "").strip()  # a secret that came from a file often ends in a newline
    if not value:
        raise InputError(f"The environment variable {name} is empty or not set. Set it, on any workers too.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The environment variable {name} holds characters that HTTP cannot send. Check it.")
    return value
