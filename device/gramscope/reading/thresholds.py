"""The numbers that turn a network's outputs into calls. Export fits them for each variant."""

from pydantic import Field, PositiveFloat

from gramscope.records import Record


class Thresholds(Record):
    temperature: float = Field(
        ge=1e-4, le=1e4, description="Divides the logits to calibrate confidence"
    )
    max_strangeness: PositiveFloat = Field(description="For an organism's patches taken together")
    max_small_strangeness: PositiveFloat = Field(
        description="The same, in an image too small to tile"
    )
    max_patch_strangeness: PositiveFloat
    max_background_strangeness: PositiveFloat
    max_mixture_strangeness: PositiveFloat | None = Field(
        description="For patches of two organisms; null if the network can't see two at once"
    )
