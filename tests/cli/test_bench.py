"""The benchmark's arithmetic, and its refusal to compare a program with itself."""

import pytest

from bench import jobs
from bench.arms import ARMS, Arm, Server, Setup
from bench.data import Data
from bench.figures import Comparison, Figure
from bench.workloads import WORKLOADS


def test_a_comparison_gives_medians_and_how_much_faster_the_first_arm_was():
    comparison = Comparison("w")
    for seconds in (1, 2, 90):
        comparison.add("ours", [Figure("time", seconds, "s"), Figure("rate", 30, "tok/s")])
        comparison.add("peer", [Figure("time", 5, "s"), Figure("rate", 10, "tok/s")])
    assert str(comparison).split("\n")[1:] == [
        "  time  2 s       5 s (2.50x)",
        "  rate  30 tok/s  10 tok/s (3.00x)",
    ]


def test_an_arm_that_is_not_what_it_claims_fails_the_run(smollm, tmp_path):
    liar = Arm(
        "reame-liar", {"memory_kv_mb": 32}, switched_off=ARMS["reame-no-speculation"].switched_off
    )
    server = Server(liar, Setup(smollm, 2, None), tmp_path)
    with server.process:
        server.connect()
        with pytest.raises(RuntimeError, match="never used the prefix cache"):
            server.confirm(WORKLOADS["triage"].relies_on)
        task = jobs.triage(Data(None, 0))[0]
        assert task.score(server.client.ask(task.body).text) in (0, 1)
        with pytest.raises(RuntimeError, match="should be off"):
            server.confirm(())
