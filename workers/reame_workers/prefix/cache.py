"""The prefix cache as the scheduler sees it, and the policy for what is worth keeping."""

from collections.abc import Callable

from reame.protocol.stats import Counters
from reame_workers.backends.protocol import Backend
from reame_workers.prefix.disk import DiskTier, run_on
from reame_workers.prefix.lease import Lease, Reader
from reame_workers.prefix.resident import Match, Prefix, ResidentPrefixes
from reame_workers.tokens import common_length

# A new read this long goes to disk at once. A shorter one must be used twice first, or the tails
# of 10,000 batch rows would write hundreds of gigabytes that nobody reads.
LONG_READ_TOKENS = 256
# Fewer shared tokens than this are not worth a wait, or a checkpoint.
_WORTH_SHARING_TOKENS = 8


class PrefixCache:
    def __init__(
        self, backend: Backend, disk: DiskTier | None, counters: Counters, *, enabled: bool = True
    ) -> None:
        self._cuttable = backend.traits.cuttable
        self._resident = ResidentPrefixes(backend)
        self._disk = disk
        self._counters = counters
        self._enabled = enabled
        self._leases: list[Lease] = []

    @property
    def saving(self) -> int:
        """How many prefixes are on their way to disk, and cannot be dropped yet."""
        return self._disk.saving if self._disk else 0

    def match(self, reader: Reader) -> Match:
        return self._resident.match(reader.salt, reader.tokens) if self._enabled else Match()

    def expect(self, reader: Reader) -> bool:
        """Whether a running sequence is about to compute a start that `reader` can then reuse."""
        for lease in self._leases if self._enabled else ():
            if lease.reader.salt == reader.salt:
                shared = common_length(lease.reader.tokens, reader.tokens, len(reader.tokens) - 1)
                if shared - lease.length >= _WORTH_SHARING_TOKENS:
                    if not self._cuttable:
                        lease.checkpoints[shared] = True
                    return True
        return False

    def open(self, reader: Reader, match: Match) -> Lease | None:
        """Gives the reader a slot with all that RAM has for it, and asks the disk for more."""
        prefix = self._resident.open(reader.salt, reader.tokens, match.source, match.length)
        if prefix is None:
            return None
        self._counters.ram_hit_tokens += match.length
        lease = Lease(reader, prefix, known=match.length, checkpoints={})
        self._leases.append(lease)
        if self._enabled and not self._cuttable:
            lease.checkpoints = dict.fromkeys(reader.branch_points, False)
            if match.seen - match.length >= _WORTH_SHARING_TOKENS:
                lease.checkpoints[match.seen] = True
            if match.length >= _WORTH_SHARING_TOKENS:
                self._checkpoint(lease, used_twice=True)
        if self._disk:
            lease.restoring = self._disk.restore(prefix, self._resident, exact=reader.warm)
        return lease

    def branch(self, reader: Reader, parent: Lease, length: int) -> Lease | None:
        """A lease on the first `length` positions of a running sequence, cache or no cache."""
        prefix = self._resident.open(reader.salt, reader.tokens, parent.prefix, length)
        if prefix is None:
            return None
        self._leases.append(Lease(reader, prefix, parent.known, checkpoints={}))
        return self._leases[-1]

    def advance(self, lease: Lease, count: int) -> None:
        """Notes that the model has computed `count` more of the lease's tokens."""
        lease.prefix.length += count
        if lease.length in lease.checkpoints:
            self._checkpoint(lease, used_twice=lease.checkpoints[lease.length])

    def close(self, lease: Lease) -> None:
        self._leases.remove(lease)
        length = lease.length
        if not self._enabled or lease.reader.no_store or length == 0:
            self._resident.release(lease.prefix)
            return
        long_read = min(length, lease.reader.prompt_length) - lease.known >= LONG_READ_TOKENS
        holder = self._resident.park(lease.prefix)
        if self._cuttable and lease.reader.warm:
            self._save(holder, length, exact=True)
        elif self._cuttable:
            self._save(holder, length if long_read else lease.known)
        elif long_read:
            self._save(holder, length)

    def reclaim(self, cells: int) -> bool:
        return self._resident.reclaim(cells)

    def after_saves(self, callback: Callable[[], None]) -> None:
        """Calls back once all that is now on its way to disk has arrived, or has failed to."""
        if self._disk:
            self._disk.after_saves(callback)
        else:
            callback()

    def forget(self) -> None:
        """Drops the idle prefixes. Once it returns, none of them will reach the disk."""
        if self._disk:
            self._disk.abandon_saves()
        self._resident.drop_idle()

    def pump(self) -> None:
        """Does the model thread's part of the disk's work: it never waits for the disk."""
        if self._disk:
            self._disk.pump()
        for lease in self._leases:
            if lease.restoring and run_on(lease.restoring):
                self._counters.disk_hit_tokens += max(0, lease.length - lease.known)
                lease.restoring, lease.known = None, lease.length

    def _checkpoint(self, lease: Lease, *, used_twice: bool) -> None:
        """Keeps the whole state as it is now, since it cannot be cut back to here later."""
        reader, length = lease.reader, lease.length
        if reader.no_store:
            return
        copy = self._resident.open(reader.salt, reader.tokens[:length], lease.prefix, length)
        if copy is None:
            return
        holder = self._resident.park(copy)
        if used_twice or reader.warm or length - lease.known >= LONG_READ_TOKENS:
            self._save(holder, length)
            lease.known = length

    def _save(self, holder: Prefix, length: int, *, exact: bool = False) -> None:
        if self._disk:
            self._disk.save(holder, length, exact=exact)
