"""In Anthropic's and Ollama's APIs, a chat that ends with the assistant has its answer begun."""

from msgspec.structs import replace

from reame.errors import bad_request
from reame.protocol.jobs import Generate
from reame.protocol.prompts import ChatPrompt


def continuing(job: Generate) -> Generate:
    """The job, made to write on from its last message if that is such a beginning."""
    chat = job.prompt
    if not isinstance(chat, ChatPrompt) or len(chat.messages) < 2:
        return job
    last = chat.messages[-1]
    if last.role != "assistant" or last.tool_calls:
        return job
    if not last.content:
        return replace(job, prompt=replace(chat, messages=chat.messages[:-1]))
    if job.constraint or (chat.toolbox and chat.toolbox.required):
        message = (
            "An answer that has been begun cannot be held to a format or a required tool: "
            "leave out the assistant's last message."
        )
        raise bad_request(message, "messages")
    return replace(job, prompt=replace(chat, continues=True))
