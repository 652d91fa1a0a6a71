"""The routes by which Ollama's clients find out what a server has."""

from aiohttp import web

from reame.errors import Problem, RequestError
from reame_gateway.api.json_io import decode_body, json_response, timestamp
from reame_gateway.api.ollama.bodies import ModelBody
from reame_gateway.api.ollama.parsing import DEFAULT_OPTIONS
from reame_gateway.message_json import Json
from reame_gateway.routing.model_host import ServedModel
from reame_gateway.routing.registry import DEFAULT_TAG, Registry

# Clients choose what to send by this number, so it is that of the Ollama whose API this follows.
_VERSION = "0.24.0"
# Ollama's clients show a time this far off as "Forever".
_NEVER = "2300-01-01T00:00:00Z"
# They look for the context's length under the name of the architecture.
_ARCHITECTURE = "reame"


class ModelRoutes:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/version", self._version),
            web.get("/api/tags", self._tags),
            web.get("/api/ps", self._running),
            web.post("/api/show", self._show),
            web.post("/api/pull", self._pull),
        ]

    async def _version(self, _http: web.Request) -> web.Response:
        return json_response({"version": _VERSION})

    async def _tags(self, _http: web.Request) -> web.Response:
        models = [
            _summary(model) | {"modified_at": timestamp(model.created)}
            for model in await self._registry.models()
        ]
        return json_response({"models": models})

    async def _running(self, _http: web.Request) -> web.Response:
        models = [
            _summary(model)
            | {"expires_at": _NEVER, "size_vram": 0, "context_length": model.context_tokens}
            for model in await self._registry.models()
            if model.worker
        ]
        return json_response({"models": models})

    async def _show(self, http: web.Request) -> web.Response:
        model = await self._named(http)
        facts: Json = {
            "general.architecture": _ARCHITECTURE,
            "general.basename": model.name,
            f"{_ARCHITECTURE}.context_length": model.context_tokens,
        }
        if count := _parameter_count(model):
            facts["general.parameter_count"] = count
        options = (DEFAULT_OPTIONS if model.kind == "text" else {}) | {
            "num_ctx": model.context_tokens
        }
        return json_response(
            {
                "modelfile": f"FROM {model.name}\n",
                "template": "",
                "parameters": "\n".join(f"{name} {value}" for name, value in options.items()),
                "details": _details(model),
                "model_info": facts,
                "capabilities": _capabilities(model),
                "modified_at": timestamp(model.created),
            }
        )

    async def _pull(self, http: web.Request) -> web.Response:
        """Many programs pull their model at every start. It succeeds for one that is here."""
        try:
            await self._named(http)
        except RequestError as error:
            if error.problem.status != 404:
                raise
            message = f"{error.problem.message} Only `reame pull`, on the server, downloads models."
            raise RequestError(Problem(404, error.problem.code, message)) from None
        return json_response({"status": "success"})

    async def _named(self, http: web.Request) -> ServedModel:
        body = decode_body(await http.read(), ModelBody)
        return await self._registry.describe(body.model or body.name)


def _summary(model: ServedModel) -> Json:
    name = model.name if ":" in model.name else model.name + DEFAULT_TAG
    return {
        "name": name,
        "model": name,
        "size": model.size_bytes,
        # Ollama's command line shows its first digits, so it cannot be empty.
        "digest": model.worker.model.digest if model.worker else "0" * 64,
        "details": _details(model),
    }


def _details(model: ServedModel) -> Json:
    count = _parameter_count(model)
    size = f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.0f}M"
    return {
        "parent_model": "",
        "format": "gguf",
        "family": _ARCHITECTURE,
        "families": [_ARCHITECTURE],
        "parameter_size": size if count else "",
        "quantization_level": "",
    }


def _parameter_count(model: ServedModel) -> int:
    return model.worker.model.parameters if model.worker else 0


def _capabilities(model: ServedModel) -> list[str]:
    if model.kind != "text":
        return [model.kind]
    card = model.worker and model.worker.model
    optional = {"thinking": card and card.thinks, "insert": card and card.infills}
    return ["completion", "tools", *(name for name, has in optional.items() if has)]
