"""What a scenario works with."""

import random
from typing import NamedTuple

from bench.soak.caller import Caller
from bench.soak.ledger import Ledger
from bench.soak.questions import Questions
from bench.soak.reference import Reference


class User(NamedTuple):
    caller: Caller
    chance: random.Random
    # All users share these.
    questions: Questions
    reference: Reference
    ledger: Ledger
