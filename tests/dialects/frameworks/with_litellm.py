import json

from common import KEY, QUESTION, URL, Place, report, weather

# isort: split
import litellm

litellm.telemetry = False

TOOL = {"name": "weather", "description": "The weather.", "parameters": Place.model_json_schema()}
BASES = {"openai": f"{URL}/v1", "anthropic": URL, "ollama_chat": URL}


def ask(provider, base):
    def complete(messages, **fields):
        server = {"api_base": base, "api_key": KEY}
        return litellm.completion(f"{provider}/reame", messages, **server, **fields)

    history = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": TOOL}]
    chunks = list(complete(history, tools=tools, stream=True))
    history.append(message := litellm.stream_chunk_builder(chunks).choices[0].message)
    for call in message.tool_calls:
        result = weather(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    text = complete(history, tools=tools).choices[0].message.content
    place = complete(history[:1], response_format=Place).choices[0].message.content
    return [text, json.loads(place)["city"]]


report({provider: ask(provider, base) for provider, base in BASES.items()})
