"""What the configs of both methods share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from compjax.config.fields import Role, Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Everything that decides a run's numbers, apart from the seed and the data's contents.

    A stored config that lacks a field loads with that field's default. So a new field's default
    must be how the code behaved before it, and a default never changes: presets do.
    """

    method: ClassVar[str]

    preset: Literal["quick", "paper"] = setting(
        "paper", "sizes and training length (default: quick)", Role.DEFAULTS
    )
    matmul_precision: Literal["highest", "high", "default"] = setting(
        "highest", "highest is float32; default is TF32 on recent GPUs and bfloat16 on TPUs"
    )

    @property
    def label(self) -> str:
        """A short name, fit for a folder."""
        raise NotImplementedError

    @property
    def paper(self) -> dict[str, float]:
        """The paper's figures by metric, where it has some for this config."""
        raise NotImplementedError

    def check_kept(self, given: Mapping[str, Any]) -> None:
        """Refuses a setting that was asked for, and that another setting rules out."""

    def to_json(self) -> dict[str, Any]:
        """Every setting, in the types that JSON gives back."""
        # Each method names only some of these; the others stand in every result as null.
        values: dict[str, Any] = dict.fromkeys(["row", "split", "learner", "task", "variant"])
        for name, value in dataclasses.asdict(self).items():
            values[name] = [list(group) for group in value] if isinstance(value, tuple) else value
        return {"method": self.method, **values}
