"""The files of the page at `/`, and the widget. They hold no data, so they need no key."""

from importlib import resources

from aiohttp import web

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
    "/widget.js": ("widget.js", "text/javascript"),
}
PAGE_PATHS = frozenset(_FILES)

# Should a model's text ever reach the page as markup, it still could not run or load anything.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes() -> list[web.RouteDef]:
    folder = resources.files("reame_gateway") / "web"
    contents = {path: (folder / name).read_bytes() for path, (name, _) in _FILES.items()}

    async def serve(request: web.Request) -> web.Response:
        body, kind = contents[request.path], _FILES[request.path][1]
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    return [web.get(path, serve) for path in _FILES]
