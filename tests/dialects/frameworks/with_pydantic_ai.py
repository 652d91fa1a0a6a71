import asyncio

from common import KEY, QUESTION, URL, Place, report, weather

# isort: split
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

MODELS = {
    "responses": (
        OpenAIResponsesModel("reame", provider=OpenAIProvider(f"{URL}/v1", KEY)),
        NativeOutput(Place),
    ),
    "anthropic": (
        AnthropicModel("reame", provider=AnthropicProvider(base_url=URL, api_key=KEY)),
        Place,
    ),
}


async def ask(model, output_type):
    async with Agent(model, tools=[weather]).run_stream(QUESTION) as run:
        text = await run.get_output()
    parser = Agent(model, output_type=output_type)
    place = await parser.run("Where?", message_history=run.all_messages())
    return [text, place.output.city]


async def main():
    report({name: await ask(*setting) for name, setting in MODELS.items()})


asyncio.run(main())
