"""Scenarios in which a user teaches the fleet and corrects it: a task, and a concierge."""

from operator import itemgetter

import orjson

from bench.client import Json
from bench.soak.caller import Call
from bench.soak.dialects import CHAT
from bench.soak.faults import ARCA_FAULTS, Fault
from bench.soak.ledger import Entry
from bench.soak.questions import Question, words
from bench.soak.tally import Breach, BreachError
from bench.soak.user import User

_EXAMPLES, _FACTS, _CORRECTIONS, _NEW_INPUTS = 12, 8, 3, 6
_EXCUSES = (*ARCA_FAULTS, Fault.EMBEDDER_KILLED)


async def task(user: User) -> None:
    """Its labels are its own, so an answer with any other label is another task's."""
    caller, chance = user.caller, user.chance
    name, *labels = words(chance, 4).split()
    path, examples = f"/v1/tasks/{name}", {}

    async def teach(new: dict[str, str]) -> None:
        rows = [{"input": text, "output": {"queue": label}} for text, label in new.items()]
        await caller.send(Call("POST", f"{path}/examples", {"examples": rows}, _EXCUSES))
        examples.update(new)

    schema = {"type": "object", "properties": {"queue": {"enum": labels}}, "required": ["queue"]}
    await caller.send(Call("PUT", path, {"schema": schema}, _EXCUSES))
    await teach({words(chance, 3): chance.choice(labels) for _ in range(_EXAMPLES)})
    for text in chance.sample(list(examples), _CORRECTIONS):
        first = examples[text]
        await teach({text: chance.choice([label for label in labels if label != first])})
        if chance.random() < 0.5:  # The correction is taken back, perhaps on the other gateway.
            await teach({text: first})
        run = Call("POST", f"{path}/run", {"inputs": [text]}, _EXCUSES)
        await Entry(run, ("example", examples[text]), _source_and_label).confirm(caller)
        for _ in range(_NEW_INPUTS):
            call = CHAT.whole(Question(("", words(chance, 3))), model=f"task:{name}")
            output = orjson.loads(await caller.send(call._replace(excuses=_EXCUSES)))
            _require_own([output["queue"]], labels, path)
    await user.ledger.keep(caller, Entry(Call("GET", f"{path}/examples"), examples, _labels))


async def concierge(user: User) -> None:
    """Its lines are its own, so an answer with any other line is another concierge's."""
    caller, chance = user.caller, user.chance
    path, links = f"/v1/concierge/{words(chance, 1)}", {}
    facts = [f"{words(chance, 2)}: {chance.randrange(100)} €" for _ in range(_FACTS)]
    await caller.send(Call("PUT", path, {"facts": facts}))
    for _ in range(_CORRECTIONS):
        question, line = f"{words(chance, 3)}?", chance.choice(facts)
        await caller.send(Call("POST", f"{path}/links", {"question": question, "line": line}))
        links[question] = line
        ask = Call("POST", f"{path}/ask", {"question": question})
        await Entry(ask, [line], itemgetter("facts")).confirm(caller)
        for fact in chance.sample(facts, _NEW_INPUTS):
            body = {"question": f"How much is {fact.partition(':')[0]}?"}
            reply = await caller.send(ask._replace(body=body))
            _require_own(reply["facts"] + reply["closest"], facts, path)
    await user.ledger.keep(caller, Entry(Call("GET", path), (facts, links), _facts_and_links))


def _require_own(given: list[str], own: list[str], path: str) -> None:
    if foreign := set(given) - set(own):
        raise BreachError(Breach.CROSSED, f"{path} answered with {foreign}")


def _source_and_label(reply: Json) -> tuple[str, str]:
    (result,) = reply["results"]
    return result["source"], result["output"]["queue"]


def _labels(reply: Json) -> dict[str, str]:
    return {example["input"]: example["output"]["queue"] for example in reply["data"]}


def _facts_and_links(reply: Json) -> tuple[list[str], dict[str, str]]:
    return reply["facts"], {link["question"]: link["line"] for link in reply["links"]}
