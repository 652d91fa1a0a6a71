"""Small made-up data sets for tasks. Training and test rows share no sentence pattern."""

import itertools
import random

_THINGS = ["kettle", "desk lamp", "rucksack", "blender", "raincoat", "toaster", "armchair", "tent"]
_MESSAGES = {
    "late_delivery": """Where is my {}? It has not arrived.|
        I am still waiting for the {}.|
        The {} was due on Monday and is not here.|Has my {} been shipped yet?|
        The courier never came with the {}.|When will the {} be delivered?|
        My {} still has not been delivered.|The parcel with the {} has not arrived yet.""",
    "damaged_item": """The {} came broken.|There is a crack in the {}.|
        My {} was smashed in its box.|
        The {} has a deep scratch on it.|I opened the box and the {} was in pieces.|
        The {} is dented and torn.|The {} is cracked and broken.|My new {} is badly scratched.""",
    "refund": """I want my money back for the {}.|Please refund the {}.|
        When do I get the refund for my {}?|I returned the {}, so pay me back.|
        Can I be reimbursed for the {}?|Send back what I paid for the {}.|
        Could you give me a refund on the {}?|I would like the money for the {} back.""",
    "invoice": """Please send an invoice for the {}.|I need a receipt for my {}.|
        The VAT number on the bill for the {} is wrong.|Can I get a copy of the bill for the {}?|
        My accountant wants the invoice for the {}.|Put my company's name on the {} receipt.|
        Could you e-mail me the {} invoice?|I have lost the receipt for the {}.""",
}
_TRAINING_PATTERNS = 6
QUEUES = list(_MESSAGES)


def tickets(*, held_out=False):
    """Messages, each with its queue: 192 to learn from, or 64 others."""
    part = slice(_TRAINING_PATTERNS, None) if held_out else slice(_TRAINING_PATTERNS)
    rows = [
        (pattern.strip().format(thing), queue)
        for queue, patterns in _MESSAGES.items()
        for pattern, thing in itertools.product(patterns.split("|")[part], _THINGS)
    ]
    return random.Random(0).sample(rows, len(rows))


_CITIES = """Lisbon,Oslo,New York,Turin,Cairo,Lima,Buenos Aires,Hanoi,Dublin,Quito,Vienna,Tunis,
Madrid,Cape Town,Seoul,Perth,Zagreb,Boston,Munich,Nairobi"""
_TRIPS = [
    "Book a flight from {origin} to {destination} on {day}.",
    "I need to get to {destination} from {origin}",
    "On {day}, fly me to {destination}.",
    "Any seats to {destination} leaving from {origin} on {day}?",
    "We travel from {origin} to {destination}, please.",
]


def trips(count, *, held_out=False):
    """Requests, each with its fields. The held-out ones have other cities."""
    cities = [city.strip() for city in _CITIES.split(",")]
    cities, chance, rows = cities[14:] if held_out else cities[:14], random.Random(0), {}
    while len(rows) < count:
        pattern, (origin, destination) = chance.choice(_TRIPS), chance.sample(cities, 2)
        day = f"{chance.randrange(1, 29)} {chance.choice(['May', 'June', 'October'])}"
        values = {"origin": origin, "destination": destination, "day": day}
        rows[pattern.format(**values)] = {k: v * (f"{{{k}}}" in pattern) for k, v in values.items()}
    return list(rows.items())
