"""The base classes of every payload: strict validation, and a seal that detects damage."""

import json
import zlib
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

Count = Annotated[int, Field(ge=0, lt=2**53)]  # what JavaScript can hold exactly


class Model(BaseModel):
    """Frozen and strictly typed. Unknown fields are ignored, so that writers may add some."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    def crc(self, include: dict[str, Any]) -> int:
        """The CRC-32 of these fields, as JSON with sorted keys."""
        return zlib.crc32(json.dumps(self.model_dump(include=include), sort_keys=True).encode())


class Sealed(Model):
    """A message that the guide's checksum does not cover, so it carries a CRC-32 of its own."""

    # The fields that the seal covers, nested as for `model_dump(include=...)`. These lists are
    # part of the wire format and must never change: stored messages were sealed with them, and
    # released readers check them. A field that is added later is simply not covered.
    SEALED_FIELDS: ClassVar[dict[str, Any]]

    seal: Count | None = Field(
        default=None,
        description="A CRC-32 of the message. A message without one is accepted unchecked.",
    )

    @model_validator(mode="after")
    def _check_seal(self) -> Self:
        seal = self.crc(self.SEALED_FIELDS)
        if self.seal not in (None, seal):
            raise PydanticCustomError("seal", "it was changed on the way: its seal does not fit")
        if self.seal is None:
            self.model_fields_set.discard("seal")
        vars(self)["seal"] = seal
        return self

    @property
    def arrived_sealed(self) -> bool:
        """Whether its writer gave a seal. Otherwise `seal` was only computed here."""
        return "seal" in self.model_fields_set


def fields(names: str, **nested: dict[str, Any]) -> dict[str, Any]:
    """Build a `SEALED_FIELDS` from names with spaces between, and the fields of nested models."""
    return dict.fromkeys(names.split(), True) | nested
