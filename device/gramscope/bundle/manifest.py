"""`manifest.json`: all that a bundle says about itself."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from gramscope.reading.geometry import Geometry
from gramscope.reading.morphotypes import Morphotype
from gramscope.reading.quality import QualityLimits
from gramscope.reading.result import Outcome
from gramscope.reading.thresholds import Thresholds
from gramscope.records import Record, Sha256

FORMAT_VERSION = 1

VariantName = Literal["fp32", "fp16", "int8", "int8-tensorrt"]
Label = Annotated[str, StringConstraints(min_length=1, max_length=255)]


class Score(Record):
    """Top-1 counts, before any abstention."""

    patches: int
    patches_right: int
    frames: int
    frames_right: int
    unseen_slides: bool = Field(description="No slide in this figure gave training images")

    def __str__(self) -> str:
        caveat = "" if self.unseen_slides else " (not on unseen slides)"
        return (
            f"{self.patches_right}/{self.patches} patches and "
            f"{self.frames_right}/{self.frames} frames right{caveat}"
        )


class Expected(Record):
    """What one self-test image gave when the bundle was exported."""

    image: str
    outcome: Outcome
    label: Label | None
    logits: list[float]


class Variant(Record):
    network: str
    familiarity: str
    thresholds: Thresholds
    self_test: list[Expected] = Field(min_length=1, max_length=32)
    validation: Score


class Provenance(Record):
    exported_at: datetime
    recipe: str
    starting_weights: list[str]
    seed: int
    software: dict[str, str]
    trained_on: list[str] = Field(description="Ids of the training and validation images")
    trained_slides: list[str] = Field(description="Hashes of their class and slide names")


class Manifest(Record):
    format_version: Literal[1] = 1
    note: str = ""
    labels: list[Label] = Field(min_length=2)
    morphotypes: dict[Label, Morphotype] = {}
    geometry: Geometry
    um_per_pixel: PositiveFloat | None = None
    quality: QualityLimits
    variants: dict[VariantName, Variant] = Field(min_length=1)
    left_out: dict[VariantName, str] = Field({}, description="Why the export gate refused each")
    provenance: Provenance
    files: dict[str, Sha256] = {}

    @model_validator(mode="after")
    def _one_logit_per_label(self) -> "Manifest":
        for variant in self.variants.values():
            if any(len(case.logits) != len(self.labels) for case in variant.self_test):
                raise ValueError("the self-test doesn't match the labels")
        return self
