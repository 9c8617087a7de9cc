"""The base class of every method's config. Configs import no JAX, so that `--help` is instant.

A *setting* is one option, such as the learning rate, and a *config* holds all the settings of an
experiment. The user gives a few settings, and `Config.resolve` fills in the rest. It also refuses a
given setting that the run would ignore.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, Self

from compjax.errors import InputError
from compjax.settings import Role, Settings, flag, setting

# Every stored config has these keys, so that one table can hold the results of any method.
_ALWAYS_STORED = ("row", "split", "learner", "task", "variant")


def no_effect(name: str, applies_to: str) -> str:
    """Returns the error message for a setting that a run would ignore."""
    return f"{flag(name)} has no effect here: it applies only to {applies_to}."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Everything that decides a run's numbers, apart from the seed and the data's contents.

    Each method subclasses it, as a frozen dataclass whose fields come from `setting`.

    Attributes:
        method: The method's name, which is also its command.
        naming: The settings, besides the preset, that decide the defaults of other settings.
        rescored_with: The settings that `compjax evaluate` may change although their role is not
            `Role.EVALUATION`, such as the path of the test file.
        common: The settings that `--help` shows. If it is empty, `--help` shows all of them.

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
        "paper",
        "the default sizes and training length: quick suits a CPU, and paper follows the paper "
        "(default: quick)",
        Role.DEFAULTS,
    )
    matmul_precision: Literal["highest", "high", "default"] = setting(
        "highest",
        "the precision of matrix products: highest is float32, and default is TF32 on recent GPUs "
        "and bfloat16 on TPUs",
    )

    @classmethod
    def resolve(cls, **settings: Any) -> Self:
        """Returns the config with these settings, and with suitable defaults for all others."""
        config = cls.resolve_for_sweep(**settings)
        config.check_kept(config.given or {})
        config.check_used()
        return config

    @classmethod
    def resolve_for_sweep(cls, **settings: Any) -> Self:
        """Resolves as `resolve` does, but accepts settings that only some cells of a sweep use."""
        return cls._from_given({"preset": "quick"} | cls.check(settings))

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the defaults that follow from the given preset and `naming` settings."""
        return {}

    @classmethod
    def help_groups(cls) -> dict[str, list[str]]:
        """Returns the settings under each heading of `--help-all`."""
        training = cls.names(Role.DEFAULTS, Role.TRAINING)
        return {"training": training, "evaluation": cls.names(Role.EVALUATION)}

    @classmethod
    def _from_given(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.defaults_for(given) | dict(given))._record_given(given)

    def _record_given(self, given: Mapping[str, Any] | None) -> Self:
        object.__setattr__(self, "_given", given)
        return self

    @property
    def given(self) -> Mapping[str, Any] | None:
        """The settings that the user chose, or None if the config did not come from `resolve`."""
        return vars(self).get("_given")

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with these settings changed, without recomputing any defaults."""
        given = self.given and {**self.given, **self.check(changes)}
        return super().replace(**changes)._record_given(given)

    def varied(self, **changes: Any) -> Self:
        """Returns a copy with these settings changed, and with defaults that suit the change.

        A sweep makes its cells in this way. A setting that has no effect in the copy is accepted,
        because another cell may use it. If this config does not follow from its `given` settings
        alone, no defaults are recomputed.
        """
        if self.given is None or self._from_given(self.given) != self:
            return self.replace(**changes)
        config = self._from_given({**self.given, **self.check(changes)})
        config.check_kept(changes)
        return config

    def unused(self) -> dict[str, str]:
        """Maps each setting that has no effect here to a phrase that says what it applies to."""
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
        refusals = [
            no_effect(f"no_{name}" if value is False else name, unused[name])
            for name, value in chosen.items()
            if name in unused and value != usual[name]
        ]
        if refusals:
            raise InputError(" ".join(refusals))

    def differences(self, other: "Config") -> list[str]:
        """Lists the settings that differ between two configs and have an effect in either."""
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
        """A short name that is suitable for a folder."""
        return f"{self.method}-{self.preset}"

    @property
    def title(self) -> str:
        """A description of the model and its data, for the first line of a summary."""
        return self.method

    @property
    def approach(self) -> str:
        """A description of the model, which names a row in a report's overview table."""
        return self.method

    @property
    def data_title(self) -> str:
        """A description of the test data, which names a column in a report's overview table."""
        return ""

    @property
    def paper(self) -> dict[str, float]:
        """The paper's figure for each metric. It is empty unless the config follows the paper."""
        return {}

    def differs_from_presets(self, free: Collection[str], **naming: Any) -> bool:
        """Returns whether some setting has a value that neither preset would give it.

        Args:
            free: The settings that may have any value. `matmul_precision` always may.
            **naming: The settings with which to resolve the presets, such as a row or a variant.
        """
        presets = [self.resolve(preset=preset, **naming) for preset in ("quick", "paper")]
        return any(
            all(getattr(self, name) != getattr(config, name) for config in presets)
            for name in self.names(Role.TRAINING, Role.EVALUATION)
            if name not in (*free, "matmul_precision")
        )

    def implied_by(self, name: str, value: Any) -> dict[str, Any]:
        """Returns the settings that a value of a `Role.DEFAULTS` setting stands for.

        For example, a row of the meta paper stands for the words to permute and the supports.
        """
        return {}

    def displaced_by(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Returns new values for the settings that would conflict with these changes.

        For example, giving a training file clears the name of the earlier data set.
        """
        return {}

    def check_stored(self, changed: Collection[str]) -> None:
        """Refuses a stored setting that is unsafe to use unless the user has given it again."""

    def check_kept(self, given: Mapping[str, Any]) -> None:
        """Refuses any of the given settings that another setting would override."""

    def to_json(self) -> dict[str, Any]:
        """Returns every setting, with the types that it has after a round trip through JSON."""
        values: dict[str, Any] = dict.fromkeys(_ALWAYS_STORED)
        values |= json.loads(json.dumps(dataclasses.asdict(self)))
        return {"method": self.method, **values}
