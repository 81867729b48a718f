"""Asks a server a question, and turns each way that it can fail into one line."""

import time
from contextlib import suppress
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from streams.addresses import is_loopback
from streams.cli.terminal import say
from streams.errors import Failure, WrongCall
from streams.http_settings import token_to_send
from streams.serve.models import Refusal, UsageAnswer, UsageQuery
from streams.settings import ENV_PREFIX, Settings

Answer = TypeVar("Answer", bound=BaseModel)

PATIENCE_SECONDS = 20
_LONGEST_REASON = 300


class ReportSource:
    def __init__(self, settings: Settings) -> None:
        self._name = f"the server at {settings.server}"
        self._token = token_to_send(settings.read_token)
        try:
            server = httpx.URL(settings.server)
        except httpx.InvalidURL:
            raise WrongCall("the server must be a URL such as http://127.0.0.1:7390") from None
        self._http = httpx.Client(
            base_url=server,
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=httpx.Timeout(120, connect=10),
            # A transport of its own keeps the environment's proxies out.
            transport=httpx.HTTPTransport() if is_loopback(server.host) else None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def usage(self, query: UsageQuery) -> UsageAnswer:
        return self.ask("/v1/usage", query, UsageAnswer)

    def ask(self, path: str, query: BaseModel, shape: type[Answer]) -> Answer:
        if (answer := self._get(path, query)).status_code == 503:
            say(f"waiting up to {PATIENCE_SECONDS} s for {self._name}{_reason(answer)}")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while answer.status_code == 503 and time.monotonic() < deadline:
                time.sleep(0.5)
                answer = self._get(path, query)
        said = f"{self._name} answers {answer.status_code} {answer.reason_phrase}".rstrip()
        if answer.status_code == 401:
            mend = "it does not take this read_token" if self._token else f"set {ENV_PREFIX}READ_TOKEN"
            raise Failure(f"{said}: {mend}")
        if answer.is_redirect:
            raise Failure(f"{said}: redirects are not followed, so give the server's own address")
        if answer.status_code in (400, 422):
            raise WrongCall(f"{self._name} refuses the question{_reason(answer)}")
        if not answer.is_success:
            raise Failure(said + _reason(answer))
        try:
            return shape.model_validate_json(answer.content)
        except ValidationError:
            raise Failure(f"{said}, but not as agenttally does: check the address") from None

    def _get(self, path: str, query: BaseModel) -> httpx.Response:
        try:
            return self._http.get(path, params=query.model_dump(exclude_defaults=True))
        except (httpx.InvalidURL, UnicodeError):
            raise WrongCall("the question is too long, or is not UTF-8 text") from None
        except httpx.RequestError as error:
            mend = "; start `agenttally up`, or name a server with --server" * isinstance(error, httpx.ConnectError)
            raise Failure(f"cannot reach {self._name}: {str(error) or type(error).__name__}{mend}") from None


def _reason(answer: httpx.Response) -> str:
    with suppress(ValidationError):
        return f": {Refusal.model_validate_json(answer.content).detail[:_LONGEST_REASON]}"
    return ""
