"""The base classes of every payload: strict validation, and a seal that detects damage."""

import json
import zlib
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**53)]  # what JavaScript can hold exactly


class Model(BaseModel):
    """A frozen, strictly typed payload. It ignores unknown fields, so publishers may add some."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Sealed(Model):
    """A message that carries a CRC-32 of its own content, called its seal.

    Rounds and pages need none, since the guide's running checksum covers them. `topics.encode` adds
    the seal, and `topics.decode` checks it.
    """

    # Messages that early releases stored have a number here.
    seal: str | int | None = Field(
        default=None,
        description="A CRC-32 of the message. Without a string here, it is accepted unchecked.",
    )

    @property
    def is_from_rps_live(self) -> bool:
        """Whether rps-live published this message. Other programs leave the seal out."""
        return isinstance(self.seal, str)


def seal_of(fields: dict[str, Any]) -> str:
    """Return the seal for a message with these fields: the CRC-32 of their JSON, in hex.

    It takes plain fields and not a model, so a reader can check a message with unknown fields.
    """
    text = json.dumps(fields | {"seal": None}, sort_keys=True)
    return f"{zlib.crc32(text.encode()):08x}"
