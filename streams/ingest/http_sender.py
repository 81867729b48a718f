"""Posts events to a server, without their content."""

import gzip
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import httpx

from stats.decoder import Event, encode_event
from streams.addresses import is_loopback
from streams.errors import Away, Failure, WrongCall
from streams.ingest.senders import EVENTS_PATH, STREAM_HEADER

# Far below the server's 32 MB: packed, it also passes a proxy's usual 1 MB, and a slow line in time.
BODY_BYTES = 2 << 20

_TIMEOUT = httpx.Timeout(60, connect=10)  # outlasts the server's own patience with Kafka
_MAY_PASS = (408, 425, 429)
_LONGEST_REASON = 300


class HttpSender:
    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            server = httpx.URL(url)
        except httpx.InvalidURL:
            server = httpx.URL()
        if server.scheme not in ("http", "https") or not server.host or (server.port or 0) > 65535:
            raise WrongCall("the server must be a URL such as http://127.0.0.1:7390")
        if token and not (token.isascii() and token.isprintable() and token == token.strip()):
            raise WrongCall("the ingest token must be printable ASCII, with no space around it")
        self.name = str(server.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self._url = server.copy_with(path=server.path.rstrip("/") + EVENTS_PATH)
        self._token = token
        headers = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
        self._http = httpx.AsyncClient(
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=_TIMEOUT,
            follow_redirects=False,
            # A transport of its own keeps the environment's proxies out.
            transport=httpx.AsyncHTTPTransport() if is_loopback(server.host) else None,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def send(self, events: Iterable[Event]) -> None:
        """Returns when Kafka has stored all. Raises Away for what may pass, and Failure for what will not."""
        for lines in _bodies(events):
            await self._post(b"\n".join(lines) + b"\n", len(lines))

    async def stream_id(self) -> str | None:
        """What tells the events topic behind the server from every other, if Kafka has such a thing."""
        answer = await self._post(b"[]", 0, {"Content-Type": "application/json"})
        return answer.headers.get(STREAM_HEADER) or None

    async def _post(self, body: bytes, events: int, headers: dict[str, str] | None = None) -> httpx.Response:
        try:
            answer = await self._http.post(self._url, content=gzip.compress(body, 1), headers=headers)
        except httpx.RequestError as error:
            raise Away(f"cannot reach the server at {self.name}: {str(error) or type(error).__name__}") from None
        status = answer.status_code
        said = f"the server at {self.name} answers {status} {answer.reason_phrase}".rstrip()
        if status in _MAY_PASS or (answer.is_server_error and status != 501):
            raise Away(said + _reason(answer), _retry_after(answer))
        if status == 401:
            raise Failure(f"{said}: {'it does not take this' if self._token else 'it needs the setting'} ingest_token")
        if answer.is_redirect:
            raise Failure(f"{said}: redirects are not followed, so give the server's own address")
        if not answer.is_success:
            raise Failure(said + _reason(answer))
        # A sign-in page answers 200 too, and stores nothing.
        if _json(answer).get("accepted") != events:
            raise Failure(f"{said}, but not as agenttally does: check the address")
        return answer


def _bodies(events: Iterable[Event]) -> Iterator[list[bytes]]:
    lines: list[bytes] = []
    size = 0
    for line in map(encode_event, events):
        if lines and size + len(line) >= BODY_BYTES:
            yield lines
            lines, size = [], 0
        lines.append(line)
        size += len(line) + 1
    if lines:
        yield lines


def _json(answer: httpx.Response) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(fields := answer.json(), dict):
            return fields
    return {}


def _reason(answer: httpx.Response) -> str:
    reason = " ".join("; ".join(map(str, _json(answer).values())).split())
    return f": {reason[:_LONGEST_REASON]}" if reason else ""


def _retry_after(answer: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = answer.headers.get("Retry-After", "")
    with suppress(ValueError, OverflowError):
        return max(0.0, float(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time())
    return 0
