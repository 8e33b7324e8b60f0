"""The base class and the types that all sections share."""

from typing import Annotated, Any

import pydantic
from pydantic import Field, StringConstraints

from oilcast.errors import suggest_name
from oilcast.markets.definitions import Sampling as Sampling

Probability = Annotated[float, Field(gt=0, lt=1)]
# Names become file names, DVC stage names and MLflow model names.
NAME_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]


class Strict(pydantic.BaseModel):
    """Settings that reject an unknown key and suggest the closest valid one."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, values: Any) -> Any:
        if values is None:
            return {}
        if isinstance(values, dict):
            known = {field.alias or name: field for name, field in cls.model_fields.items()}
            for key, value in values.items():
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {suggest_name(str(key), known)}")
                if isinstance(value, bool) and known[key].annotation is not bool:
                    raise ValueError(
                        f"{key}={str(value).lower()} is invalid: '{key}' cannot be true or false."
                    )
        return values
