"""What users can change about kept content."""

from dataclasses import dataclass

from otel_paef.common.times import parse_age


@dataclass(frozen=True, slots=True)
class ContentSettings:
    keep: str | None = None
    """How long `serve` [keeps content](content.md), such as `7d`. By default it keeps none."""
    max_bytes: int = 1 << 30
    """Its limit. The oldest runs go first, and labelled ones last."""
    sample_rate: float = 0.05
    """The share of good runs that are kept."""
    latest: int = 50
    """How many of the latest good runs are held in case a label comes."""
    mask: str | None = None
    """A [masking function](content.md#masking): `FILE.py:NAME` or `MODULE:NAME`."""

    def __post_init__(self) -> None:
        if self.keep is not None and not self.seconds:
            raise ValueError("keep (--keep-content) takes an age above 0, such as 30m, 12h or 7d")
        if self.max_bytes < 1 << 20:
            raise ValueError(f"max_bytes must be at least 1048576, not {self.max_bytes}")
        if not 0 <= self.sample_rate <= 1:
            raise ValueError(f"sample_rate must be from 0 to 1, not {self.sample_rate}")
        if self.latest < 0:
            raise ValueError(f"latest must be 0 or more, not {self.latest}")
        if self.mask is not None and not all(self.mask.rpartition(":")):
            raise ValueError("mask must name a function, as in masking.py:mask")

    @property
    def seconds(self) -> float | None:
        """`keep` as a number."""
        return parse_age(self.keep) if self.keep else None
