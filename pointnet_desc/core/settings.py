"""The base of every typed setting."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pointnet_desc.core.errors import InputError


class Settings(BaseModel):
    """Immutable, and strict about keys: a mistyped one would otherwise leave a default silently in force."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: object, source: str) -> Self:
        """Validate `values`, blaming `source` for the first fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
            key = ".".join(str(part) for part in fault["loc"])
            cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
            raise InputError(": ".join(filter(None, [source, key, cause]))) from None
