"""The files of the web pages, and the widget. They hold no data, so they need no key."""

import json
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).parents[1] / "web"
_WIDGET_FOLDER = _FOLDER / "widget"
_CONTENT_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


def _url_path(file: Path) -> str:
    """`index.html` is `/`, and `tasks.html` is `/tasks`."""
    return "/" + file.relative_to(_FOLDER).as_posix().removesuffix("index.html").removesuffix(
        ".html"
    )


_FILES = {
    _url_path(file): file
    for file in _FOLDER.rglob("*")
    if file.suffix in _CONTENT_TYPES and file.parent != _WIDGET_FOLDER
}
PAGE_PATHS = frozenset([*_FILES, "/widget.js"])

# Should a model's text ever reach the page as markup, it still could not run or load anything.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# A returning visitor's page runs the copy that it has, and does not wait for the gateway.
_WIDGET_HEADERS = _HEADERS | {"Cache-Control": "max-age=600, stale-while-revalidate=604800"}


def page_routes() -> list[web.RouteDef]:
    contents = {path: file.read_bytes() for path, file in _FILES.items()}
    widget = widget_script()

    async def serve(request: web.Request) -> web.Response:
        body, kind = contents[request.path], _CONTENT_TYPES[_FILES[request.path].suffix]
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    async def serve_widget(_request: web.Request) -> web.Response:
        return web.Response(text=widget, content_type="text/javascript", headers=_WIDGET_HEADERS)

    return [*(web.get(path, serve) for path in _FILES), web.get("/widget.js", serve_widget)]


def widget_script() -> str:
    """The widget's files as one script, which leaves no name in the page's scope."""

    def read(name: str) -> str:
        return (_WIDGET_FOLDER / name).read_text("utf-8")

    data = f"const WORDS = {read('words.json')};\nconst STYLE = {json.dumps(read('widget.css'))};"
    code = "\n".join(map(read, ("clearance.js", "conversation.js", "widget.js")))
    return f"(() => {{\n{data}\n{code}}})();\n"
