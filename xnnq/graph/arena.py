"""Places blocks in one buffer, so that those whose lifetimes do not meet can share memory."""

from bisect import insort

from ..arrays import ALIGNMENT


class Arena:
    def __init__(self) -> None:
        self.nbytes = 0
        self._live: list[tuple[int, int]] = []  # (start, end), in order

    def allocate(self, nbytes: int) -> tuple[int, int]:
        """Take the first gap that is large enough."""
        nbytes += -nbytes % ALIGNMENT
        start = 0
        for other_start, other_end in self._live:
            if start + nbytes <= other_start:
                break
            start = other_end
        block = (start, start + nbytes)
        insort(self._live, block)
        self.nbytes = max(self.nbytes, start + nbytes)
        return block

    def free(self, block: tuple[int, int]) -> None:
        self._live.remove(block)
