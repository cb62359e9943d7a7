"""What every payload's model shares: strict validation, and for some a seal against damage."""

import json
import zlib
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

Count = Annotated[int, Field(ge=0, lt=2**53)]  # what JavaScript can hold exactly


class Model(BaseModel):
    """Frozen and strictly typed. Unknown fields are ignored, so that writers may add some."""

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )


class Sealed(Model):
    """A message that the guide's checksum cannot vouch for, so it carries one of its own."""

    # A field that is added later belongs here too, or stored messages would fail their seals.
    UNSEALED: ClassVar[set[str]] = {"seal"}

    seal: Count | None = None
    """A CRC-32 of the message. One that has none, as from 0.1.0, is taken on trust."""

    @model_validator(mode="after")
    def _check_seal(self) -> Self:
        text = json.dumps(self.model_dump(exclude=self.UNSEALED), sort_keys=True)
        seal = zlib.crc32(text.encode())
        if self.seal not in (None, seal):
            raise PydanticCustomError("seal", "it was changed on the way: its seal does not fit")
        vars(self)["seal"] = seal
        return self
