"""Serve one review to the browser on this computer, and to nobody else."""

import json
import re
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bagwise.report.answers import describe_card
from bagwise.report.page import render
from bagwise.review.exports import export
from bagwise.review.labelling import LabellingSession
from bagwise.review.search import SearchSession
from bagwise.review.session import Session

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 100_000
_MAX_CONNECTIONS, _MAX_QUERY_CHARACTERS = 64, 200
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Refuses a request that lacks the token, comes from another site, or is too large.

    The host's name is checked because a site can point a name of its own at this computer.
    `ticket` is exchanged for the token, once. The browser is started with it, because other users
    of this computer can read a running program's arguments.
    """

    def __init__(self, app: ASGIApp, token: str, ticket: str) -> None:
        self.app, self.token, self.ticket = app, token, ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answerer(Request(scope))(scope, receive, send)

    def _answerer(self, request: Request) -> ASGIApp:
        host = request.headers.get("host", "")
        if re.sub(r":\d+$", "", host) not in (LOOPBACK, "localhost"):
            return _refusal("This page is served only to the computer that it runs on.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal("Other sites cannot use this page.")
        if _carries(request, "ticket", self.ticket):
            self.ticket = ""
            return RedirectResponse(f"/?token={self.token}", headers=_HEADERS)
        if not _carries(request, "token", self.token):
            return _refusal("Open the whole address that bagwise review printed, with its token.")
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or int(length) > MAX_BODY_BYTES:
            return _refusal(f"A request must give its size, at most {MAX_BODY_BYTES:,} bytes.", 413)
        return self.app


def _carries(request: Request, name: str, secret: str) -> bool:
    given = request.query_params.get(name, "")
    return bool(secret) and secrets.compare_digest(given.encode(), secret.encode())


def _refusal(reason: str, status: int = 403) -> Response:
    return PlainTextResponse(reason, status, _HEADERS)


def make_app(session: Session, title: str, token: str, ticket: str) -> Starlette:
    """Return the page and its calls. No file is served: pictures travel inside a record's card."""

    def page(request: Request) -> Response:
        return HTMLResponse(render("live.html", title=title, finding=""), headers=_HEADERS)

    def state(request: Request) -> Response:
        return JSONResponse(session.state(), headers=_HEADERS)

    def row(request: Request) -> Response:
        [position] = session.positions([request.path_params["key"]])
        return JSONResponse(session.row(position), headers=_HEADERS)

    def card(request: Request) -> Response:
        [position] = session.positions([request.path_params["key"]])
        try:
            session.records.check_unchanged(position)
            shown, neighbours = session.card(position)
        except (ValueError, OSError) as error:  # it can still be skipped, so the queue goes on
            text = f"This cannot be shown. Skip it, or run the command again. {error}"
            name = {"bag": session.records.columns["name"]}
            shown, neighbours = (
                describe_card(None, name, position, {"kind": "note", "text": text}),
                {},
            )
        shown["byline"] = session.records.byline(position)
        is_search = isinstance(session, SearchSession)
        html = render(
            "live_card.html",
            bag=shown,
            neighbours=neighbours,
            is_search=is_search,
            noun=session.records.noun,
        )
        return HTMLResponse(html.encode(errors="replace"), headers=_HEADERS)

    def listing(request: Request) -> Response:
        view, query, label = (request.query_params.get(n, "") for n in ("view", "query", "label"))
        first = max(0, int(request.query_params.get("first", 0)))
        rows = session.listing(view, query[:_MAX_QUERY_CHARACTERS], label, first)
        return JSONResponse(rows, headers=_HEADERS)

    def download(request: Request) -> Response:
        content = export(session, name := request.path_params["name"])
        attachment = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(
            content, headers=_HEADERS | attachment, media_type="application/octet-stream"
        )

    async def act(request: Request) -> Response:
        action = _actions(session).get(request.path_params["action"])
        texts = json.loads(await request.body() or "{}")
        if action is None or not _maps_text_to_text(texts):
            raise ValueError("That is not a request that this review knows. Reload the page.")
        result = await run_in_threadpool(action, texts)
        answer = await run_in_threadpool(session.state)
        return JSONResponse(answer | {"result": result}, headers=_HEADERS)

    def refuse(request: Request, error: Exception) -> Response:
        return _refusal(str(error), 500 if isinstance(error, OSError) else 400)

    routes = [
        Route("/", page),
        Route("/state", state),
        Route("/list", listing),
        Route("/row/{key}", row),
        Route("/card/{key}", card),
        Route("/export/{name}", download),
        Route("/do/{action}", act, methods=["POST"]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token, ticket=ticket)],
        exception_handlers={ValueError: refuse, RecursionError: refuse, OSError: refuse},
    )


def listen(port: int | None, earlier_port: int | None) -> socket.socket:
    """Take `port`; or else the last session's, so that its tabs work again; or else any."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, earlier_port or 0))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise ValueError(f"Port {port} cannot be used ({error}). Choose another.") from error


def serve(app: Starlette, listener: socket.socket) -> None:
    """Answer requests until the user presses Ctrl+C."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        limit_concurrency=_MAX_CONNECTIONS,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _actions(session: Session) -> dict[str, Callable[[dict[str, str]], Any]]:
    """Each takes the request's mapping, whose keys are those of records unless said otherwise."""
    actions: dict[str, Callable[[dict[str, str]], Any]] = {
        "decide": session.decide,
        "undo": lambda _: session.undo(),
        "skip": lambda keys: session.skip(list(keys)),
    }
    if isinstance(session, SearchSession):
        actions["meaning"] = lambda said: session.set_meaning(
            said.get("label", ""), said.get("meaning", "")
        )
    if isinstance(session, LabellingSession):
        actions["ungroup"] = lambda keys: session.ungroup(list(keys))
        actions["teach"] = lambda _: session.teach()
    return actions


def _maps_text_to_text(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(each, str) for each in value.values())
