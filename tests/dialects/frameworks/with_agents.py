import asyncio

from common import KEY, QUESTION, URL, Place, report, weather

# isort: split
import agents
from openai import AsyncOpenAI

agents.set_tracing_disabled(True)
agents.set_default_openai_client(AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY))


async def main():
    agent = agents.Agent("helper", model="reame", tools=[agents.function_tool(weather)])
    run = agents.Runner.run_streamed(agent, QUESTION)
    events = [event.data async for event in run.stream_events() if hasattr(event, "data")]
    text = "".join(each.delta for each in events if each.type == "response.output_text.delta")
    parser = agents.Agent("parser", model="reame", output_type=Place)
    place = await agents.Runner.run(parser, "Where?", previous_response_id=run.last_response_id)
    report({"responses": [text, place.final_output.city]})


asyncio.run(main())
