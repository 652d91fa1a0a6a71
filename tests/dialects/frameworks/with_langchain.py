import functools
import operator

from common import KEY, QUESTION, URL, Place, report, weather

# isort: split
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

OPENAI = {"model": "reame", "base_url": f"{URL}/v1", "api_key": KEY}
BEARER = {"headers": {"Authorization": f"Bearer {KEY}"}}
MODELS = {
    "chat": ChatOpenAI(**OPENAI),
    "responses": ChatOpenAI(**OPENAI, use_responses_api=True),
    "anthropic": ChatAnthropic(model="reame", base_url=URL, api_key=KEY),
    "ollama": ChatOllama(model="reame", base_url=URL, client_kwargs=BEARER),
}


def ask(model):
    history, with_tools = [HumanMessage(QUESTION)], model.bind_tools([tool(weather)])
    history.append(functools.reduce(operator.add, with_tools.stream(history)))
    history += map(tool(weather).invoke, history[-1].tool_calls)
    place = model.with_structured_output(Place, method="json_schema").invoke("Where?")
    return [with_tools.invoke(history).text, place.city]


report({name: ask(model) for name, model in MODELS.items()})
