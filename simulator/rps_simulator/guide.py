"""A guide in memory: a byte for each round, and the running checksum at any of them."""

from rps_core.protocol.messages import Verdict
from rps_core.protocol.rules import Codes, add_up, checksum, declare_winner

STRIDE = 1024  # rounds between stored checksums


class Guide:
    def __init__(self, codes: Codes) -> None:
        self.codes = codes
        self._verdict: Verdict | None = None
        self._checksums = [0]
        for start in range(0, len(codes), STRIDE):
            self._checksums.append(checksum(codes[start : start + STRIDE], self._checksums[-1]))

    def __len__(self) -> int:
        return len(self.codes)

    def checksum(self, rounds: int) -> int:
        """The running checksum after that many rounds."""
        stride = rounds // STRIDE
        return checksum(self.codes[stride * STRIDE : rounds], self._checksums[stride])

    def verdict(self) -> Verdict:
        """The true totals of the whole guide."""
        self._verdict = self._verdict or Verdict(
            rounds=len(self),
            move=declare_winner(add_up(self.codes, "move")),
            outcome=declare_winner(add_up(self.codes, "outcome")),
        )
        return self._verdict
