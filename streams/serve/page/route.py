"""Serves the page's files from the package, under a policy that allows nothing from elsewhere."""

import hashlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streams.settings import Settings

_FOLDER = Path(__file__).with_name("static")
# Not from `mimetypes`: a system's table may call a module plain text, which browsers refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ASSETS = {
    f"/static/{file.relative_to(_FOLDER).as_posix()}": file
    for file in sorted(_FOLDER.rglob("*"))
    if file.suffix in _MEDIA_TYPES
}
PAGE_PATHS = {"/", *_ASSETS}

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"  # so no text can be parsed as markup
)


def page_routes(settings: Settings) -> list[Route]:
    index = (_FOLDER / "index.html").read_bytes()
    if settings.read_token and settings.read_auth == "token":
        index = index.replace(b'data-access="open"', b'data-access="token"')
    assets = [_route(path, file.read_bytes(), _MEDIA_TYPES[file.suffix]) for path, file in _ASSETS.items()]
    return [_route("/", index, "text/html"), *assets]


def _route(path: str, body: bytes, media_type: str) -> Route:
    headers = {
        "Content-Security-Policy": _POLICY,
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",  # or an upgrade would leave browsers with a mix of old and new modules
        "ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"',
    }

    async def send_file(request: Request) -> Response:
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type=media_type)

    return Route(path, send_file, include_in_schema=False)
