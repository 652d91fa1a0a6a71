"""Tells work that hangs from work that is only slow."""

CHECK_INTERVAL_S = 1.0

# Longer than a gateway waits for a silent worker, and short enough that the request which it then
# holds is still there when the replacement is ready.
_IDLE_CHECKS = 15
# Even work that waits for a slow disk uses more of a core than this.
_IDLE_SHARE = 0.001


class Stall:
    """A time without progress. It is a hang once it has used no CPU for a while, or too much.

    It counts checks and CPU time, and never reads the clock. So a box that is overloaded, is
    swapping or was suspended does not look like a hang.
    """

    def __init__(self, cpu_s: float, allowed_cpu_s: float) -> None:
        """`cpu_s` is the CPU time that the work has used so far, here and in `is_hang`."""
        self._cpu_s = cpu_s
        self._left_s = allowed_cpu_s
        self._idle_checks = 0

    def is_hang(self, cpu_s: float) -> bool:
        """To be called every CHECK_INTERVAL_S."""
        used_s, self._cpu_s = cpu_s - self._cpu_s, cpu_s
        self._left_s -= min(used_s, CHECK_INTERVAL_S)  # However many cores it has.
        is_idle = used_s < _IDLE_SHARE * CHECK_INTERVAL_S
        self._idle_checks = self._idle_checks + 1 if is_idle else 0
        return self._idle_checks >= _IDLE_CHECKS or self._left_s <= 0
