"""The base of everything stored or sent as JSON."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

Sha256 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class Record(BaseModel):
    """Immutable and finite. Unknown keys are dropped, so a later release may add some."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def explain(error: ValidationError) -> str:
    """One line naming each bad key and what it should hold."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()[:5]
    )
