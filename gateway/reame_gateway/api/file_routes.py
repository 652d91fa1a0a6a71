"""The routes of OpenAI's Files API. Its files are the inputs and outputs of batches."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from reame.errors import Problem, RequestError, bad_request
from reame_gateway.api.fields import UNSUPPORTED, refuse
from reame_gateway.api.json_io import json_response
from reame_gateway.api.paging import Paging, page
from reame_gateway.batches.files import File, FileStore
from reame_gateway.batches.store import BatchStore
from reame_gateway.message_json import Json

_LONGEST_FILENAME = 256
_LISTED_BY_DEFAULT = {"limit": "10000"}
# What aiohttp raises for the different ways in which a form can be malformed.
_MALFORMED_FORM = (ValueError, LookupError, RuntimeError, AssertionError, HttpProcessingError)


class FileRoutes:
    def __init__(self, files: FileStore, batches: BatchStore) -> None:
        self._files = files
        self._batches = batches

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/files", self._upload),
            web.get("/v1/files", self._list),
            web.get("/v1/files/{id}", self._describe),
            web.delete("/v1/files/{id}", self._delete),
            web.get("/v1/files/{id}/content", self._download, allow_head=False),
        ]

    async def _upload(self, http: web.Request) -> web.Response:
        try:
            form = await http.post()
        except _MALFORMED_FORM:
            raise bad_request("The body is not valid multipart/form-data.") from None
        if not isinstance(upload := form.get("file"), web.FileField):
            raise bad_request("Send multipart/form-data, with the file in `file`.", "file")
        with upload.file:
            content = await asyncio.to_thread(upload.file.read)
        if form.get("purpose") != "batch":
            message = "Reame uses files only for batches: `purpose` must be `batch`."
            raise bad_request(message, "purpose", UNSUPPORTED)
        refuse(": delete the file instead", expires_after="expires_after[seconds]" in form)
        filename = upload.filename[:_LONGEST_FILENAME].encode(errors="replace").decode()
        return json_response(_describe(await self._files.create(filename, content)))

    async def _list(self, http: web.Request) -> web.Response:
        purpose = http.query.get("purpose")
        stored = await self._files.all()
        files = {file.id: file for file in stored if purpose in (None, file.purpose)}
        ids, has_more = Paging.of({**_LISTED_BY_DEFAULT, **http.query}).choose(files)
        return json_response(page([_describe(files[each]) for each in ids], has_more))

    async def _describe(self, http: web.Request) -> web.Response:
        return json_response(_describe(await self._files.describe(http.match_info["id"])))

    async def _delete(self, http: web.Request) -> web.Response:
        file = await self._files.describe(http.match_info["id"])
        for batch_id in await self._batches.open_ids():
            batch = await self._batches.find(batch_id)
            if batch and batch.is_open and batch.order.input_file_id == file.id:
                message = f"The batch {batch_id} still needs this file: wait for it, or cancel it."
                raise RequestError(Problem(409, "file_in_use", message))
        await self._files.discard(file.id)
        return json_response({"id": file.id, "object": "file", "deleted": True})

    async def _download(self, http: web.Request) -> web.StreamResponse:
        file = await self._files.describe(http.match_info["id"])
        # An upload could be a web page, which a browser must not run with this server's origin.
        headers = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
        response = web.StreamResponse(headers=headers)
        response.content_length = file.size_bytes
        await response.prepare(http)
        try:
            async for piece in self._files.content(file.id):
                await response.write(piece)
        except RequestError:
            # It is too late for a status. The length tells the client that the file is not whole.
            response.force_close()
        return response


def _describe(file: File) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size_bytes,
        "created_at": file.created_at,
        "expires_at": None,
        "filename": file.filename,
        "purpose": file.purpose,
        "status": "processed",
    }
