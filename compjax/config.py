"""What the configs of all methods share. No config imports JAX, so that `--help` is instant."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, Self

from compjax.errors import InputError
from compjax.settings import Role, Settings, flag, setting

# Every stored config has these keys, so that one table can hold the results of any method.
_ALWAYS_STORED = ("row", "split", "learner", "task", "variant")


def no_effect(name: str, applies_to: str) -> str:
    """Words the refusal of a setting that a run would ignore."""
    return f"{flag(name)} has no effect here: it applies only to {applies_to}."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Everything that decides a run's numbers, apart from the seed and the data's contents.

    A method subclasses it, as a frozen dataclass whose fields come from `setting`.

    Attributes:
        method: The method's name, which is also its command.
        naming: The settings, besides the preset, from which `resolve` fills in others.
        rescored_with: Settings that an evaluation may change, besides those of that role.
        common: The settings that `--help` shows. If there are none, it shows all.

    Examples:
        >>> import compjax, dataclasses
        >>> @dataclasses.dataclass(frozen=True, kw_only=True)
        ... class ToyConfig(compjax.Config):
        ...     method = "toy"
        ...     steps: int = compjax.setting(100, "training steps", at_least=1)
        >>> ToyConfig.resolve(steps=5).to_json()["steps"]
        5
    """

    Role: ClassVar[type[Role]] = Role
    method: ClassVar[str]
    naming: ClassVar[tuple[str, ...]] = ()
    rescored_with: ClassVar[tuple[str, ...]] = ()
    common: ClassVar[tuple[str, ...]] = ()

    preset: Literal["quick", "paper"] = setting(
        "paper", "sizes and training length (default: quick)", Role.DEFAULTS
    )
    matmul_precision: Literal["highest", "high", "default"] = setting(
        "highest", "highest is float32; default is TF32 on recent GPUs and bfloat16 on TPUs"
    )

    @classmethod
    def resolve(cls, **settings: Any) -> Self:
        """The config with these settings, and with defaults that suit them for all others."""
        config = cls._from_given({"preset": "quick"} | cls.check(settings))
        config.check_kept(config.given or {})
        config.check_used()
        return config

    @classmethod
    def resolve_for_sweep(cls, **settings: Any) -> Self:
        """Resolves as `resolve` does, but accepts settings that only some cells of a sweep use."""
        return cls._from_given({"preset": "quick"} | cls.check(settings))

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """What the preset and the `naming` settings among these fill in."""
        return {}

    @classmethod
    def help_groups(cls) -> dict[str, list[str]]:
        """Returns the settings under each heading of `--help-all`."""
        training = cls.names(Role.DEFAULTS, Role.TRAINING)
        return {"training": training, "evaluation": cls.names(Role.EVALUATION)}

    @classmethod
    def _from_given(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.defaults_for(given) | dict(given))._remembering(given)

    def _remembering(self, given: Mapping[str, Any] | None) -> Self:
        object.__setattr__(self, "_given", given)
        return self

    @property
    def given(self) -> Mapping[str, Any] | None:
        """The settings that somebody chose; None for a config that `resolve` did not make."""
        return vars(self).get("_given")

    def replace(self, **changes: Any) -> Self:
        """A copy with these settings changed. It fills in no defaults."""
        given = self.given and {**self.given, **self.check(changes)}
        return super().replace(**changes)._remembering(given)

    def varied(self, **changes: Any) -> Self:
        """Returns the config that these settings resolve to, with those that this one was given.

        Settings that have no effect there are accepted, since another cell of a sweep may use them.
        """
        if self.given is None or self._from_given(self.given) != self:
            return self.replace(**changes)
        config = self._from_given({**self.given, **self.check(changes)})
        config.check_kept(changes)
        return config

    def unused(self) -> dict[str, str]:
        """Lists the settings that have no effect in this config, each with what it applies to."""
        return {}

    def usual(self) -> dict[str, Any]:
        """Returns the value that each setting would have if it had not been given."""
        declared = {field.name: field.default for field in dataclasses.fields(self)}
        return self.check(declared | self.defaults_for(self.given or {"preset": self.preset}))

    def check_used(
        self, chosen: Mapping[str, Any] | None = None, usual: Mapping[str, Any] | None = None
    ) -> None:
        """Refuses each chosen setting that has no effect, unless it keeps its usual value.

        Args:
            chosen: The settings to check. By default they are all that were given.
            usual: The values that they would otherwise have. By default these are their defaults.
        """
        chosen = (self.given or {}) if chosen is None else chosen
        unused, usual = self.unused(), usual or self.usual()
        refused = [name for name in chosen if name in unused and chosen[name] != usual[name]]
        if refused:
            typed = {name: f"no_{name}" if chosen[name] is False else name for name in refused}
            raise InputError(" ".join(no_effect(typed[x], unused[x]) for x in refused))

    def differences(self, other: "Config") -> list[str]:
        """Lists the settings that differ from another config's, and that have an effect in one."""
        ours, theirs = self.to_json(), other.to_json()
        ignored = self.unused().keys() & other.unused().keys()
        return [name for name in ours if ours[name] != theirs.get(name) and name not in ignored]

    def changed_settings(self) -> dict[str, Any]:
        """Returns the settings that differ from the declared defaults, in JSON's types."""
        declared = type(self)().to_json()
        return {name: x for name, x in sorted(self.to_json().items()) if x != declared[name]}

    @property
    def training(self) -> dict[str, Any]:
        """The settings that decide the weights. Runs that agree on these can share a training."""
        return self.select(Role.TRAINING)

    @property
    def label(self) -> str:
        """A short name, fit for a folder."""
        return f"{self.method}-{self.preset}"

    @property
    def title(self) -> str:
        """What is trained, and on which data, for the first line of a summary."""
        return self.method

    @property
    def approach(self) -> str:
        """What is trained, for a row of a report's overview."""
        return self.method

    @property
    def data_title(self) -> str:
        """What it is tested on, for a column there."""
        return ""

    @property
    def paper(self) -> dict[str, float]:
        """The paper's figures by metric, where this config follows its protocol."""
        return {}

    def differs_from_presets(self, free: Collection[str], **naming: Any) -> bool:
        """Whether a setting that is not `free` has a value that neither preset gives it."""
        named = [self.resolve(preset=preset, **naming) for preset in ("quick", "paper")]
        return any(
            all(getattr(self, name) != getattr(config, name) for config in named)
            for name in self.names(Role.TRAINING, Role.EVALUATION)
            if name not in (*free, "matmul_precision")
        )

    def implied_by(self, name: str, value: Any) -> dict[str, Any]:
        """What else changes when a setting that only fills in others takes this value."""
        return {}

    def displaced_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that give way to these, as a named data set does to a file."""
        return {}

    def check_stored(self, changed: Collection[str]) -> None:
        """Refuses a stored setting that is unsafe to use unless the user has given it again."""

    def check_kept(self, given: Mapping[str, Any]) -> None:
        """Refuses a setting that was asked for, and that another setting rules out."""

    def to_json(self) -> dict[str, Any]:
        """Every setting, in the types that JSON gives back."""
        values: dict[str, Any] = dict.fromkeys(_ALWAYS_STORED)
        values |= json.loads(json.dumps(dataclasses.asdict(self)))
        return {"method": self.method, **values}
