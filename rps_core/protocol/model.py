"""The base classes of every payload: strict validation, and a seal that detects damage."""

import json
import zlib
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, lt=2**53)]  # what JavaScript can hold exactly


class Model(BaseModel):
    """Frozen and strictly typed. Unknown fields are ignored, so that writers may add some."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Sealed(Model):
    """A message that the guide's checksum does not cover, so it travels with a CRC-32 of its own.

    `encode` and `decode` make and check that seal.
    """

    seal: str | int | None = Field(
        default=None,
        description="A CRC-32 of the message. Without a string here, it is accepted unchecked.",
    )

    @property
    def is_from_rps_live(self) -> bool:
        """Whether our own code wrote it, since other programs leave the seal out."""
        return isinstance(self.seal, str)


def seal_of(fields: dict[str, Any]) -> str:
    """It covers the JSON, and not the model, so it holds for fields that a reader does not know."""
    text = json.dumps(fields | {"seal": None}, sort_keys=True)
    return f"{zlib.crc32(text.encode()):08x}"
