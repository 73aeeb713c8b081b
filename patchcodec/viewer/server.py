"""The viewer's server. It only reads, and only for a browser on this machine that knows its token."""

import base64
import io
import itertools
import secrets
import socket
import weakref
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from flask import Blueprint, Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from patchcodec.errors import PatchcodecError
from patchcodec.files.messages import describe, printable
from patchcodec.files.metadata import catalogue
from patchcodec.files.picture import Picture
from patchcodec.reader.selection import checked_region
from patchcodec.viewer import display, trials
from patchcodec.viewer.library import Library, Opened

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_FACTS_AT_ONCE = 100


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        pass


def listening(inputs: Sequence[str], port: int) -> tuple[BaseWSGIServer, str]:
    """A server that has yet to be run, and its address. Port 0 stands for any free one."""
    library = Library(inputs)
    if not library.paths:
        raise PatchcodecError("found nothing to view")
    token = secrets.token_urlsafe(18)
    with socket.create_server((HOST, port)) as bound:  # the library would answer a busy port by exiting
        server = make_server(
            HOST, port, application(library, token), True, request_handler=_QuietHandler, fd=bound.fileno()
        )
    return server, f"http://{HOST}:{server.port}/{token}/"


def application(library: Library, token: str) -> Flask:
    app = Flask(__name__, static_folder="page", static_url_path=f"/{token}/page")
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # another site may point its own name at this machine

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(HTTPStatus.FORBIDDEN)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        """Whatever one file does, the others still work."""
        if isinstance(error, HTTPException):
            return Response(error.name, error.code, mimetype="text/plain")
        return Response(printable(describe(error)), HTTPStatus.UNPROCESSABLE_ENTITY, mimetype="text/plain")

    app.add_url_rule(f"/{token}/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(_folder_routes(library), url_prefix=f"/{token}")
    app.register_blueprint(_file_routes(library), url_prefix=f"/{token}/file/<int:number>")
    app.register_blueprint(_trial_routes(library), url_prefix=f"/{token}/file/<int:number>")
    return app


def _numbers(name: str, kind: Any = int) -> tuple[Any, ...]:
    return tuple(kind(word) for word in request.args.get(name, "").split(",") if word)


def _opened(library: Library, number: int) -> Opened:
    return library.opened(number, request.args.get("series", 0, int))


def _png(data: bytes) -> Response:
    return Response(data, mimetype="image/png")


def _folder_routes(library: Library) -> Blueprint:
    routes = Blueprint("folder", __name__)

    @routes.get("/files")
    def names() -> list[str]:
        return list(map(printable, library.names))

    @routes.get("/facts/<int:first>")
    def facts(first: int) -> list[dict[str, Any]]:
        found = []
        for number in range(first, min(first + _FACTS_AT_ONCE, len(library.paths))):
            try:
                found.append(library.facts(number))
            except (PatchcodecError, OSError):  # its thumbnail says why
                found.append(catalogue.facts({}))
        return found

    return routes


def _file_routes(library: Library) -> Blueprint:
    routes = Blueprint("file", __name__)

    @routes.get("/thumbnail")
    def thumbnail(number: int) -> Response:
        picture = library.thumbnail(number)
        return _png(display.png(picture.pixels, picture.metadata, display.first_contrast(picture)))

    @routes.get("/about")
    def about(number: int) -> dict[str, Any]:
        opened = _opened(library, number)
        shape, dtype = opened.array.shape, opened.array.dtype
        is_photo = dtype == np.uint8 and not opened.sliders
        return catalogue.facts(opened.metadata) | {
            "width": opened.width,
            "height": opened.height,
            "dtype": dtype.name,
            "bytes": library.path(number).stat().st_size,
            "tile": opened.tile_size,
            "levels": opened.levels,
            "series": opened.series_count,
            "sliders": [{"name": opened.axes[axis], "length": shape[axis]} for axis in opened.sliders],
            "index": opened.middle,
            "has_contrast": not is_photo,
            "trial_pixels": trials.MOST_PIXELS if opened.picture else 0,
        }

    @routes.get("/contrast")
    def contrast(number: int) -> dict[str, Any]:
        opened = _opened(library, number)
        picture = Picture(opened.overview(_numbers("index")), opened.metadata)
        first, (low, high) = display.first_contrast(picture), display.span(picture.pixels, picture.nodata)
        return {"first": first, "range": (min(low, first[0]), max(high, first[1]))}

    @routes.get("/tile/<int:level>/<int:row>/<int:column>")
    def tile(number: int, level: int, row: int, column: int) -> Response:
        opened = _opened(library, number)
        side = opened.tile_size << min(level, opened.levels)
        if level >= opened.levels or row * side >= opened.height or column * side >= opened.width:
            abort(HTTPStatus.NOT_FOUND)
        pixels = opened.tile(_numbers("index"), level, row, column)
        return _png(display.png(pixels, opened.metadata, _contrast()))

    @routes.get("/value/<int:y>/<int:x>")
    def value(number: int, y: int, x: int) -> list[str]:
        """As text, since JSON has no NaN and rounds large whole numbers."""
        opened = _opened(library, number)
        (row, down), (column, across) = divmod(y, opened.tile_size), divmod(x, opened.tile_size)
        return list(map(str, opened.tile(_numbers("index"), 0, row, column)[down, across]))

    @routes.get("/save.<any(jpg, png):suffix>")
    def save(number: int, suffix: str) -> Response:
        opened = _opened(library, number)
        pixels = opened.part(_numbers("index"))
        data = display.saved(
            pixels, opened.metadata, _contrast() if "contrast" in request.args else None, f".{suffix}"
        )
        name = PurePosixPath(printable(library.names[number])).stem
        return send_file(io.BytesIO(data), as_attachment=True, download_name=f"{name}.{suffix}")

    return routes


def _contrast() -> display.Contrast:
    low, high = _numbers("contrast", float) or (0, 255)
    return low, high


def _trial_routes(library: Library) -> Blueprint:
    routes = Blueprint("trial", __name__)
    by_file: weakref.WeakKeyDictionary[Opened, trials.Trials] = weakref.WeakKeyDictionary()
    tickets, newest = itertools.count(), [0]

    def prepared(number: int) -> tuple[Opened, trials.Trials, Any]:
        opened = library.opened(number)
        if not opened.picture:
            raise PatchcodecError("only ordinary pictures can be tried")
        box = checked_region(_numbers("region"), opened.width, opened.height)
        return opened, by_file.setdefault(opened, trials.Trials(opened.picture)), box

    def answer(opened: Opened, result: trials.Result) -> dict[str, Any]:
        data = display.png(result.pixels, opened.metadata, _contrast())
        return result.facts | {"image": f"data:image/png;base64,{base64.b64encode(data).decode()}"}

    @routes.get("/trial/<setting>")
    def ours(number: int, setting: str) -> dict[str, Any]:
        newest[0] = next(tickets)
        (opened, own, box), (value,) = prepared(number), _numbers("value", float)
        found = answer(opened, own.ours(box, setting, value))
        return found | {"command": printable(trials.command(library.paths[number], setting, value))}

    @routes.get("/peer/<name>/<int:size>")
    def peer(number: int, name: str, size: int) -> dict[str, Any]:
        (opened, own, box), ticket = prepared(number), newest[0]
        return answer(opened, own.peer(box, name, size, lambda: newest[0] == ticket))

    return routes
