"""Scenarios in which the fleet keeps a conversation: a session, and a chain of responses."""

from operator import itemgetter

from bench.soak.caller import Call
from bench.soak.dialects import CHAT, RESPONSES
from bench.soak.faults import ARCA_FAULTS
from bench.soak.ledger import Entry
from bench.soak.questions import Question, new_question, words
from bench.soak.user import User


async def session(user: User) -> None:
    """Takes a turn, saves, takes another, goes back to the snapshot, and takes a third."""
    caller, history = user.caller, Question(new_question(user.chance).texts[:1])
    made = await caller.send(Call("POST", "/v1/sessions", {"messages": history.messages}))
    path = f"/v1/sessions/{made['id']}"
    saved = await _take_turn(user, made["id"], history)
    await caller.send(Call("POST", f"{path}/save", {}))
    history = await _take_turn(user, made["id"], saved)
    await Entry(Call("GET", path), history.messages, itemgetter("messages")).confirm(caller)
    await caller.send(Call("POST", f"{path}/load", {}))
    history = await _take_turn(user, made["id"], saved)
    if user.chance.random() < 0.25:
        await user.ledger.delete(caller, path)
    else:
        entry = Entry(Call("GET", path), history.messages, itemgetter("messages"))
        await user.ledger.keep(caller, entry)


async def _take_turn(user: User, session_id: str, history: Question) -> Question:
    question = history.followed_by(words(user.chance, 2))

    async def stored_answer() -> str | None:
        stored = await user.caller.send(Call("GET", f"/v1/sessions/{session_id}", counts=False))
        *earlier, last = stored["messages"]
        return last["content"] if earlier == question.messages else None

    call = CHAT.whole(question, messages=question.messages[-1:], session_id=session_id)
    answer = await user.caller.send(call._replace(excuses=ARCA_FAULTS, recover=stored_answer))
    await user.reference.check_answer(question, answer)
    return question.followed_by(answer)


async def response_chain(user: User) -> None:
    """It ends early if a reply says that it was not stored, as it may while ARCA is down."""
    question, previous = new_question(user.chance), None
    for _ in range(2):
        news = question.messages[-1:] if previous else question.messages
        body = RESPONSES.body(question, input=news, store=True, previous_response_id=previous)
        excuses = ARCA_FAULTS if previous else ()
        reply = await user.caller.send(Call("POST", RESPONSES.path, body, excuses))
        await user.reference.check_answer(question, answer := RESPONSES.text_of_reply(reply))
        if not reply["store"]:
            return
        previous = reply["id"]
        await user.ledger.keep(user.caller, Entry(Call("GET", f"/v1/responses/{previous}"), reply))
        question = question.followed_by(answer, words(user.chance, 2))
