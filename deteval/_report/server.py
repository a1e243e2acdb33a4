"""Serve the page for a whole set. A request names an image by its number, and never by a path."""

from __future__ import annotations

import ipaddress
import re
import secrets
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from deteval._report import markup
from deteval._report.analyses import analyse
from deteval._report.explorer.data import Explorer
from deteval._report.explorer.packing import pack
from deteval._report.explorer.scenes import Scenes
from deteval._report.pictures import Picture, PictureFolder, as_jpeg, open_in
from deteval._utils import parallel
from deteval._utils.errors import InputError, option_wording, short_repr, suggest

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_SIDES = {"picture": 1600, "large-picture": 8192}
_QUALITY = 88
_HOST_PATTERN = re.compile(r"\*|(\*\.)?[\w.-]+|[\da-f.]*(:[\da-f.]*){2,}")  # a name, or IPv6
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",  # no other site may show the pictures
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # every address holds the token
}


class Site:
    """The page and its parts, which are computed in the background in the order of their use."""

    def __init__(
        self,
        explorer: Explorer,
        names: Sequence[str],
        title: str | None,
        folders: Sequence[PictureFolder],
    ) -> None:
        self._explorer, self._folders = explorer, folders
        self.token = secrets.token_hex(16)
        self._page = markup.page(explorer, names, title, bool(folders)).encode(errors="replace")
        self._picture = lru_cache(64)(self._read_picture)
        wording = option_wording.get()

        def whole_set() -> dict[str, str]:
            option_wording.set(wording)  # a new thread would name keywords instead of flags
            analyses = analyse(explorer.results, explorer.score, explorer.settings)
            return markup.whole_set(explorer, analyses, analyses.warnings)

        def packed(make: Callable[[], Any]) -> Future[bytes]:
            return self._worker.submit(lambda: pack(make(), level=0))

        self._worker = parallel.background(parallel.thread_count())
        self._parts = {"core": packed(lambda: explorer.core(names))}
        self._scenes = self._worker.submit(Scenes, explorer)
        self._parts |= {"layers": packed(explorer.layers), "slots": packed(whole_set)}

    def wait(self) -> None:
        """Raise any error of the analyses."""
        for part in self._parts.values():
            part.result()

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def application(self, hosts: Sequence[str]) -> Starlette:
        routes = [
            Route("/", lambda _: _response(self._page, "text/html")),
            Route("/parts/{name}", self._part),
            Route("/images/{image:int}/scene", self._scene),
            Route("/images/{image:int}/{size}", self._jpeg),
        ]
        only_known = Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
        with_token = Middleware(_RequireToken, token=self.token)
        return Starlette(
            routes=[Mount(f"/{self.token}", routes=routes)], middleware=[only_known, with_token]
        )

    def _part(self, request: Request) -> Response:
        if (part := self._parts.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        try:
            return _response(part.result())
        except InputError as error:
            raise HTTPException(422, str(error)) from error

    def _scene(self, request: Request) -> Response:
        image = self._image(request)
        pictures = {image: self._picture(image, "picture")[0]}
        (scene,) = self._scenes.result().of(np.array([image], np.int32), pictures)
        size = pictures[image].size
        if size and max(size) > _SIDES["picture"]:
            scene["largePicture"] = f"images/{image}/large-picture"
        return _response(pack(scene, level=1))

    def _jpeg(self, request: Request) -> Response:
        size = request.path_params["size"]
        if size not in _SIDES or not (encoded := self._picture(self._image(request), size)[1]):
            raise HTTPException(404)
        return _response(encoded, "image/jpeg")

    def _image(self, request: Request) -> int:
        if (image := request.path_params["image"]) >= len(self._explorer.images):
            raise HTTPException(404)
        return int(image)

    def _read_picture(self, image: int, size: str) -> tuple[Picture, bytes]:
        """Decode a picture and encode it again, so that no other content of the file is sent."""
        opened = open_in(self._folders, self._explorer.images.ids[image], _SIDES[size])
        if opened.image is None:
            return Picture(problem=opened.problem), b""
        picture = Picture(f"images/{image}/{size}", opened.size, opened.problem)
        return picture, as_jpeg(opened.image, _SIDES[size], _QUALITY)


class _RequireToken:
    """Refuses every request whose path does not start with the token.

    The page's relative addresses carry it along. A cookie would not do: browsers send it to every
    port of a host, and so to the servers of the machine's other accounts.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        first = scope["path"].removeprefix("/").partition("/")[0]
        answer = self._app
        if not secrets.compare_digest(first.encode(errors="replace"), self._token):
            message = "Open the whole address that deteval view printed. It is new at each start."
            answer = PlainTextResponse(message, 403, _HEADERS)
        await answer(scope, receive, send)


def _response(content: bytes, media_type: str = "application/octet-stream") -> Response:
    return Response(content, headers=_HEADERS, media_type=media_type)


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 2**16:
        raise InputError(f"A port is a number from 0 to 65535: got {port}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', None) or error}. "
            + suggest("Check {}, or pass {} for any free port.", "host", port=0)
        ) from error


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def host_names(listener: socket.socket, host: str, others: Sequence[str]) -> list[str]:
    """Return the host names to answer to, best first. Refusing others prevents DNS rebinding."""
    if ipaddress.ip_address(listener.getsockname()[0]).is_unspecified:
        host = socket.gethostname()
    names = [name.lower().strip("[]") for name in others]  # as browsers send them
    for name in names:
        if not _HOST_PATTERN.fullmatch(name):
            raise InputError(
                f"{short_repr(name)} is not the name of a host. "
                + suggest("Give {} a name without a port, or *.DOMAIN.", "allow_host")
            )
    return [
        *(f"[{name}]" if ":" in name else name for name in (host.lower(), *names)),
        *LOOPBACK_NAMES,
    ]


def serve(application: Starlette, listener: socket.socket) -> None:
    """Serve requests until the process is interrupted."""
    config = uvicorn.Config(
        application,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
