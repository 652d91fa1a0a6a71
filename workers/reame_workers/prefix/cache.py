"""The scheduler's interface to the prefix cache, and the rules for what is kept."""

from collections.abc import Callable

from reame.protocol.stats import Counters
from reame_workers.backends.protocol import Backend
from reame_workers.prefix.disk import DiskTier, resume
from reame_workers.prefix.lease import Lease, PrefixQuery
from reame_workers.prefix.resident import Match, Prefix, ResidentPrefixes
from reame_workers.prefix.reuse import MIN_SHARED_TOKENS, reuse_policy
from reame_workers.tokens import common_length

# When this many prompt tokens are newly computed, they go to disk at once. Fewer must be used twice
# first, or 10,000 batch rows would write hundreds of gigabytes that nobody reads.
LONG_READ_TOKENS = 256


class PrefixCache:
    def __init__(
        self, backend: Backend, disk: DiskTier | None, counters: Counters, *, enabled: bool = True
    ) -> None:
        self._policy = reuse_policy(backend.traits)
        self._resident = ResidentPrefixes(backend)
        self._disk = disk
        self._counters = counters
        self._enabled = enabled
        self._leases: list[Lease] = []

    @property
    def saving(self) -> int:
        """How many prefixes are on their way to disk, and cannot be dropped yet."""
        return self._disk.saving if self._disk else 0

    def match(self, query: PrefixQuery) -> Match:
        return self._resident.match(query.salt, query.tokens) if self._enabled else Match()

    def will_compute(self, query: PrefixQuery) -> bool:
        """Whether a running sequence is about to compute a prefix that `query` could reuse."""
        for lease in self._leases if self._enabled else ():
            if lease.query.salt == query.salt:
                shared = common_length(lease.query.tokens, query.tokens, len(query.tokens) - 1)
                if shared - lease.length >= MIN_SHARED_TOKENS:
                    lease.checkpoints |= self._policy.checkpoints_to_share(shared)
                    return True
        return False

    def open(self, query: PrefixQuery, match: Match) -> Lease | None:
        """Allocates a slot with the prefix that is in RAM, and starts reading more from disk."""
        prefix = self._resident.open(query.salt, query.tokens, match.source, match.length)
        if prefix is None:
            return None
        self._counters.ram_hit_tokens += match.length
        lease = Lease(query, prefix, cached_length=match.length, checkpoints={})
        self._leases.append(lease)
        if self._enabled:
            lease.checkpoints = self._policy.initial_checkpoints(
                query.branch_points, match.length, match.seen
            )
            self._checkpoint_if_due(lease)
        if self._disk:
            lease.restoring = self._disk.restore(prefix, self._resident, exact=query.warm)
        return lease

    def branch(self, query: PrefixQuery, parent: Lease, length: int) -> Lease | None:
        """Shares the first `length` positions of a running sequence, even with the cache off."""
        prefix = self._resident.open(query.salt, query.tokens, parent.prefix, length)
        if prefix is None:
            return None
        self._leases.append(Lease(query, prefix, parent.cached_length, checkpoints={}))
        return self._leases[-1]

    def advance(self, lease: Lease, count: int) -> None:
        """Notes that the model has computed `count` more of the lease's tokens."""
        lease.prefix.length += count
        self._checkpoint_if_due(lease)

    def close(self, lease: Lease) -> None:
        self._leases.remove(lease)
        length = lease.length
        if not self._enabled or lease.query.no_store or length == 0:
            self._resident.release(lease.prefix)
            return
        long_read = min(length, lease.query.prompt_length) - lease.cached_length >= LONG_READ_TOKENS
        holder = self._resident.keep_idle(lease.prefix)
        if save := self._policy.save_on_close(
            length, lease.cached_length, warmed=lease.query.warm, long_read=long_read
        ):
            self._save(holder, save.length, exact=save.exact)

    def reclaim(self, cells: int) -> bool:
        return self._resident.reclaim(cells)

    def after_saves(self, callback: Callable[[], None]) -> None:
        """Calls back once every pending save has succeeded or failed."""
        if self._disk:
            self._disk.after_saves(callback)
        else:
            callback()

    def forget(self) -> None:
        """Drops the idle prefixes. Once it returns, none of them will reach the disk."""
        if self._disk:
            self._disk.abandon_saves()
        self._resident.drop_idle()

    def poll(self) -> None:
        """Does the model thread's part of the disk's work: it never waits for the disk."""
        if self._disk:
            self._disk.poll()
        for lease in self._leases:
            if lease.restoring and resume(lease.restoring):
                self._counters.disk_hit_tokens += max(0, lease.length - lease.cached_length)
                lease.restoring, lease.cached_length = None, lease.length

    def _checkpoint_if_due(self, lease: Lease) -> None:
        """Keeps a copy of the current state, if the reuse policy asked for one at this position."""
        query, length = lease.query, lease.length
        if length not in lease.checkpoints or query.no_store:
            return
        copy = self._resident.open(query.salt, query.tokens[:length], lease.prefix, length)
        if copy is None:
            return
        holder = self._resident.keep_idle(copy)
        used_twice = lease.checkpoints[length]
        if used_twice or query.warm or length - lease.cached_length >= LONG_READ_TOKENS:
            self._save(holder, length)
            lease.cached_length = length

    def _save(self, holder: Prefix, length: int, *, exact: bool = False) -> None:
        if self._disk:
            self._disk.save(holder, length, exact=exact)
