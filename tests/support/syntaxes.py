"""Models, tools and thoughts for the tests of each model's syntax."""

import json

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Tool, Toolbox

LLAMA, QWEN, GPT_OSS = "meta-llama-Llama-3.2-3B-Instruct", "Qwen3.5-4B", "openai-gpt-oss-120b"
GEMMA, MINISTRAL = "google-gemma-4-31B-it", "mistralai-Ministral-3-14B-Reasoning-2512"
NEMO, MISTRAL = "mistralai-Mistral-Nemo-Instruct-2407", "Mistral-Small-3.2-24B-Instruct-2506"


def tool(name, required, definitions=None, /, **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    return Tool(name, json.dumps(schema | ({"$defs": definitions} if definitions else {})), "Does.")


STRING = {"type": "string"}
WEATHER = tool(
    "weather",
    ["city"],
    city=STRING,
    days={"type": "integer"},
    tags={"type": "array", "items": STRING},
)
TOOLBOX = Toolbox((WEATHER, tool("weather_now", [])))
ROME = ("weather", {"city": 'Ro"me', "days": 2, "tags": ["é"]})
NOW = ("weather_now", {})
ROME_JSON = json.dumps(ROME[1], ensure_ascii=False)
PERSON = Constraint("json_schema", tool("", ["name"], name=STRING).parameters)

# A thought, and what stands between it and a text.
THOUGHTS = {
    QWEN: ("Hm.\n</think>\n\n", ""),
    "Qwen-Qwen3-0.6B": ("<think>\nHm.\n</think>\n\n", ""),
    GPT_OSS: (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
    ),
    GEMMA: ("<|channel>thought\nHm.\n<channel|>", ""),
    MINISTRAL: ("[THINK]Hm.[/THINK]", ""),
    "ByteDance-Seed-OSS": ("<seed:think>Hm.</seed:think>\n", ""),
    "Apertus-8B-Instruct": ("<|inner_prefix|>Hm.<|inner_suffix|>", ""),
    "Apriel-1.6-15b-Thinker-fixed": ("Hm.\n[BEGIN FINAL RESPONSE]\n", ""),
    "Cohere2MoE": ("Hm.<|END_THINKING|>", "<|START_TEXT|>"),
    "Kimi-K3": ("Hm.<|close|>think<|sep|><|open|>response<|sep|>", ""),
    "muse-glimmer": (" to=self<|message|>Hm.<|eom|><|start|>assistant", " to=user<|message|>"),
    "upstage-Solar-Open-100B": ("<|think|>Hm.<|end|><|begin|>assistant", "<|content|>"),
}
