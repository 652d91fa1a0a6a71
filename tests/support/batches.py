"""Batches as a user of OpenAI's client makes them."""

import json

from bench.processes import wait_until
from tests.support.servers import chat_body

CHAT = "/v1/chat/completions"


def lines_of(bodies, url=CHAT):
    lines = (
        {"custom_id": f"row-{number}", "method": "POST", "url": url, "body": body}
        for number, body in enumerate(bodies)
    )
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def chats(*questions):
    return lines_of(chat_body(question, temperature=1) for question in questions)


def submit(client, content, url=CHAT, **fields):
    file = client.files.create(file=("in.jsonl", content), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint=url, completion_window="24h", **fields
    )


def once(client, batch, status):
    """The batch, once it has that status."""
    wait_until(lambda: client.batches.retrieve(batch.id).status == status, f"it to be {status}", 60)
    return client.batches.retrieve(batch.id)


def results(client, file_id):
    lines = map(json.loads, client.files.content(file_id).content.splitlines())
    return [(line["custom_id"], line["response"]) for line in lines]
