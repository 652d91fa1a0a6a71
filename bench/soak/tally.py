"""What the clients of a soak have seen so far."""

import enum
from collections import Counter


class Breach(enum.StrEnum):
    LOST = "requests lost"
    CROSSED = "answers crossed with another request's"
    CHANGED = "answers changed"
    WRITE_LOST = "acknowledged writes or examples lost"


class BreachError(Exception):
    """Ends a scenario, since the fleet has broken a promise."""

    def __init__(self, breach: Breach, details: str) -> None:
        super().__init__(details)
        self.breach = breach


class Tally:
    def __init__(self) -> None:
        # By workload. A request counts once, however often it was sent, and a poll does not.
        self.requests: Counter[str] = Counter()
        # By the fault that excused the failure.
        self.resent: Counter[str] = Counter()
        # By what was compared with the reference.
        self.compared: Counter[str] = Counter()
        self.breaches: Counter[Breach] = Counter()
