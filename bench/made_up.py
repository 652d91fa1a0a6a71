"""Rows from templates, for a benchmark with no data sets. They are easier than real ones."""

import itertools
from random import Random

_PLACES = ["Harbour", "Orchard", "Lantern", "Quarry", "Meadow", "Bridge", "Granary", "Willow"]
_GOODS = ["olive oil", "roof tiles", "wool", "timber", "honey", "paper", "rope", "glass", "salt"]


def restaurants(random: Random) -> list[tuple[str, dict[str, str]]]:
    rows = []
    for place, landmark in random.sample(list(itertools.permutations(_PLACES, 2)), 40):
        facts = {
            "name": f"The {place}",
            "eatType": random.choice(["pub", "restaurant", "coffee shop"]),
            "food": random.choice(["Italian", "Indian", "French", "Japanese"]),
            "priceRange": random.choice(["cheap", "moderate", "high"]),
            "area": random.choice(["riverside", "city centre"]),
            "near": f"{landmark} Hotel",
        }
        wording = random.choice(
            [
                "{name} is a {eatType} in the {area}, near {near}, with {priceRange} {food} food.",
                "For {food} food near {near} in the {area}, try {name}, a {priceRange} {eatType}.",
            ]
        )
        rows.append((wording.format(**facts), facts))
    return rows


def tickets(random: Random) -> list[tuple[str, str]]:
    things = ["card", "transfer", "refund", "deposit", "payment", "statement", "cheque"]
    troubles = {
        "late": "I have waited two weeks for my {}.",
        "fee": "Why was I charged extra for my {}?",
        "declined": "My {} was declined this morning.",
        "cancel": "Please cancel my {}.",
        "unknown": "There is a {} on my account that I never asked for.",
    }
    rows = [
        (text.format(t), f"{t}_{trouble}") for t in things for trouble, text in troubles.items()
    ]
    return random.sample(rows, len(rows))


def articles(random: Random) -> list[tuple[str, list[tuple[str, str]]]]:
    found = []
    for place in _PLACES:
        sentences, questions = [], []
        for year, goods in itertools.product(range(2001, 2005), _GOODS):
            crates = random.randrange(100, 999)
            sentences.append(
                f"In {year} the {place} depot shipped {crates} crates of {goods} abroad."
            )
            questions.append((f"How many crates of {goods} were shipped in {year}?", str(crates)))
        found.append((" ".join(sentences), random.sample(questions, 12)))
    return found


def sums(random: Random) -> list[tuple[str, str]]:
    rows = []
    for _ in range(60):
        boxes, each, sold = (random.randrange(*span) for span in [(3, 9), (6, 20), (2, 15)])
        question = (
            f"A shop has {boxes} boxes of {each} candles and sells {sold}. How many are left?"
        )
        rows.append((question, str(boxes * each - sold)))
    return rows
