"""Threads and memory follow the machine."""

import os
from types import SimpleNamespace

import pytest

from reame.errors import UserError
from reame_workers import machine
from reame_workers.backends import reservations
from reame_workers.backends.nucleo.binding import PAGE_TOKENS
from reame_workers.backends.nucleo.pages import PagePool
from reame_workers.backends.sizing import Footprint, plan_pool
from tests.support.rig import configured

GB = 1 << 30
SMOLLM_1_7B = Footprint(trained_context=8192, fixed_bytes=990 << 20, f16_token_bytes=196_608)


def fake_root(root, membership, **files):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        path = root / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda logical: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 12),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 12),
    ],
)
def test_threads_follow_the_smallest_limit(tmp_path, sixteen_cores, membership, files, threads):
    assert machine.usable_cores(fake_root(tmp_path, membership, **files)) == threads


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a", {"a/memory.max": "5000", "a/memory.stat": "anon 1000\nfile 3000\n"}),
        (
            "4:memory:/",
            {"memory/memory.limit_in_bytes": "5000", "memory/memory.stat": "total_rss 1000\n"},
        ),
    ],
)
def test_memory_follows_the_cgroup_and_counts_its_page_cache_as_free(tmp_path, membership, files):
    assert machine.available_bytes(fake_root(tmp_path, membership, **files)) == 4000


def test_a_4_gb_box_serves_1_7b_with_room_to_spare():
    plan = plan_pool(SMOLLM_1_7B, int(3.5 * GB), configured())
    assert plan.kv_type == "f16" and plan.context_tokens > 7000
    assert SMOLLM_1_7B.fixed_bytes + plan.cells * plan.token_bytes < 2.6 * GB


def test_a_small_box_gets_q8_0_and_a_large_one_no_more_than_it_can_use():
    assert plan_pool(SMOLLM_1_7B, 2 * GB, configured()).kv_type == "q8_0"
    assert plan_pool(SMOLLM_1_7B, 64 * GB, configured()).cells == 16384


def test_where_q8_0_is_fast_it_is_chosen_to_reach_the_whole_context():
    small, large = (
        plan_pool(SMOLLM_1_7B, int(free_gb * GB), configured(), q8_0_is_fast=True)
        for free_gb in (3, 8)
    )
    assert (small.kv_type, small.context_tokens, small.token_bytes) == ("q8_0", 8192, 104_448)
    assert large.kv_type == "f16"


def test_the_context_is_per_request_whatever_parallel_is():
    config = configured(model={"context_length": 4096}, server={"parallel": 32})
    assert plan_pool(SMOLLM_1_7B, 8 * GB, config).context_tokens == 4096


@pytest.mark.parametrize(
    ("free_gb", "sections", "words"),
    [
        (1, {}, "choose a smaller one"),
        (8, {"model": {"context_length": 9000}}, "trained on 8192"),
        (8, {"model": {"context_length": 8000}, "memory": {"kv_mb": 100}}, "raise memory.kv_mb"),
        (2, {"memory": {"kv_mb": 9000}}, "MB are free"),
    ],
)
def test_what_cannot_fit_is_refused_with_advice(free_gb, sections, words):
    with pytest.raises(UserError, match=words):
        plan_pool(SMOLLM_1_7B, free_gb * GB, configured(**sections))


def test_a_pool_that_is_not_yet_filled_is_not_free_for_the_next_worker(monkeypatch, home):
    monkeypatch.setattr(reservations, "available_bytes", lambda: GB)
    pool = PagePool(SimpleNamespace(token_bytes=4096), pages=100, slots=1)
    whole = GB - reservations.unreserved_bytes()
    assert whole >= 100 * PAGE_TOKENS * 4096
    for _ in range(2):  # The same pages again.
        pool.extend(0, 25 * PAGE_TOKENS)
        pool.truncate(0, 0)
    assert GB - reservations.unreserved_bytes() == whole * 3 / 4
    del pool
    assert reservations.unreserved_bytes() == GB and not list(home.glob("claims/*"))
