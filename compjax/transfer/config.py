"""Settings, variants and presets of latent optimization."""

import dataclasses
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, ClassVar, Literal

from compjax.config import Config
from compjax.datasets.limits import MAX_SIDE
from compjax.errors import InputError
from compjax.settings import Numbers, Role, as_flag, flag, setting
from compjax.transfer.paper import ACCURACIES, MEMORY
from compjax.transfer.task_table import OWN_DATA, TASKS, TaskSpec

Variant = Literal[
    "proposed",
    "standard",
    "no-noise",
    "no-auxiliary",
    "no-manifold",
    "recombine",
    "ceiling",
    "best",
]
Form = Literal["additive", "multiplicative", "concatenative", "occlusive", "factors", "auto"]
L2 = Literal["norm", "sum", "mean"]

_SOURCES = "task", "data", "factors"
_L2 = "the Euclidean norm, or the sum or mean of squares"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransferConfig(Config):
    """Every setting of a transfer run. `transfer_config` makes one; defaults are the paper's."""

    method: ClassVar[str] = "transfer"
    naming: ClassVar[tuple[str, ...]] = ("task", "variant")
    common: ClassVar[tuple[str, ...]] = (
        *("variant", "task", "preset", "images", "data", "factors", "thresholds", "steps"),
    )

    task: str | None = setting("overlap", "the data set", choices=TASKS)
    images: str | None = setting(
        None,
        "in place of MNIST: a folder of IDX files or of class folders, or tfds:NAME",
        path=True,
    )
    image_size: int | None = setting(
        None,
        "scale those, or those of --factors, to fit a square of this side",
        at_least=8,
        at_most=256,  # as in stored runs; a new one is held to MAX_SIDE
    )
    data: str | None = setting(
        None,
        "in place of a task: an .npz file with train_x, train_y, test_x and test_y",
        path=True,
        in_memory=Mapping,
    )
    factors: str | None = setting(
        None,
        "in place of a task: an .npz or HDF5 file, laid out as dSprites or Shapes3D is",
        path=True,
    )
    thresholds: Numbers | None = setting(
        None, "a class for each factor: an image is seen if at most one label reaches its own"
    )
    columns: Numbers | None = setting(
        None, "the factors to predict, as columns from 1 (default: all that vary)", at_least=1
    )
    variant: Variant = setting(
        "proposed",
        "a row of the paper's table 1; our recombine; best, which chooses its form; or the ceiling",
        Role.DEFAULTS,
    )
    seen: Literal["paper", "blocks", "band"] = setting(
        "paper", "the combinations to train on: the paper's, as many in blocks, or a sparse band"
    )
    validation: bool = setting(
        False, "for tuning: hold out the last sixth of the training images, or use other words"
    )

    latent_size: int = setting(32, "units in each component's latent", at_least=1, at_most=4_096)
    additive: bool | None = setting(
        None, "one decoder per component, averaged, or one for all (default: additive, but colored)"
    )
    pool_stride: Literal[1, 2] = setting(2, "stride of the extractor's 2x2 max pool")
    padding: Literal["valid", "same"] = setting("valid", "padding of the extractor's convolutions")
    center_pixels: bool = setting(False, "scale pixels to [-0.5, 0.5] rather than [0, 1]")

    steps: int = setting(1_000, "training steps", at_least=1)
    batch_size: int = setting(500, "samples in a training step", at_least=1, at_most=100_000)
    learning_rate: float = setting(1e-3, "Adam's learning rate in training")
    schedule: Literal["constant", "cosine"] = setting(
        "constant", "whether that rate stays, or warms up and then falls to zero"
    )
    all_combinations: bool = setting(False, "train on unseen combinations too, as the ceiling does")
    alpha: float = setting(1.0, "weight of the reconstruction error")
    beta: float = setting(0.3, "weight of the hidden penalty")
    eta: float = setting(1.0, "standard deviation of the noise on latents")
    reconstruction_l2: L2 = setting("norm", f"the reconstruction error in training: {_L2}")
    hidden_l2: L2 = setting("mean", "the hidden penalty, in the same terms")

    recombine: Form | None = setting(
        None,
        "train on recombined samples, taken to compose in this form; auto chooses one, or none",
    )
    separator_width: int = setting(
        256, "hidden units of the network that finds those parts", at_least=1, at_most=8_192
    )
    code_size: int = setting(16, "units that describe a part beyond its label", at_most=4_096)
    code_penalty: float = setting(1.5, "weight of those units' KL divergence")
    cohesion: float = setting(
        0.0, "how much a pixel follows its neighbours when an image is split", at_most=100
    )
    jitter: bool | None = setting(
        False, "shift an image's parts by up to a pixel; best does where the labels allow it"
    )
    real_share: float | None = setting(
        0.2, "share of each batch that is not recombined; best suits it to the data", at_most=1
    )

    inference_steps: int = setting(100, "steps of the search; 0 for none", Role.EVALUATION)
    inference_rate: float = setting(0.3, "Adam's learning rate in the search", Role.EVALUATION)
    gamma: float = setting(0.03, "weight of the manifold distance", Role.EVALUATION)
    memory_size: int = setting(
        500, "training latents in the memory", Role.EVALUATION, at_least=1, at_most=100_000
    )
    inference_l2: L2 = setting("norm", "the reconstruction error in the search", Role.EVALUATION)
    manifold_l2: L2 = setting("mean", "the manifold distance", Role.EVALUATION)
    eval_samples: int | None = setting(
        2_000,
        "samples scored per distribution (default: a whole test set from --data or --factors, all "
        "50 strings of words, and else 2,000, or 200 at quick)",
        Role.EVALUATION,
        at_least=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(given := [flag(name) for name in _SOURCES if getattr(self, name)]) > 1:
            raise InputError(f"Give either {' or '.join(given)}.")
        if self.factors and not self.thresholds:
            raise InputError("--factors needs --thresholds, one for each factor, to be split.")
        for name in ("thresholds", "columns"):
            if getattr(self, name) and not self.factors:
                raise InputError(f"{flag(name)} needs --factors.")
        for name in ("images", "center_pixels"):
            if getattr(self, name) and not self.task_spec.has_images:
                tasks = " or ".join(task for task, spec in TASKS.items() if spec.has_images)
                raise InputError(f"{flag(name)} is for the images of --task {tasks}.")
        if self.validation and self.task is None:
            raise InputError("--validation is for a built-in --task.")
        if self.image_size and not (self.images or self.factors):
            raise InputError("--image-size needs --images or --factors.")
        if self.data and self.all_combinations:
            raise InputError("The ceiling trains on all combinations, and --data has only some.")
        if self.data and self.seen != "paper":
            raise InputError("--seen is for a --task: --data comes already split.")
        if self.factors and self.seen != "paper":
            raise InputError("--seen is for a --task: --thresholds split --factors.")
        if self.recombine and self.alpha:
            raise InputError("--recombine has no decoder to train: pass --variant recombine.")
        for name, value in self.task_spec.fixed.items():
            object.__setattr__(self, name, value)
        if self.alpha == 0:
            object.__setattr__(self, "inference_steps", 0)

    @classmethod
    def defaults_for(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = (
            {"task": None} if given.get("data") or given.get("factors") else {}
        )
        task = TASKS.get(given.get("task", ""), OWN_DATA)
        size = "paper" if task.is_small else given["preset"]
        defaults |= _PRESETS[size] | dict(task.defaults)
        if given.get("data") or given.get("factors"):
            defaults["eval_samples"] = None
        variant = given.get("variant", "proposed")
        if variant in ("recombine", "best", "ceiling"):
            defaults |= _SCHEDULES[size]
        if variant in ("recombine", "best"):
            asked = {True: "additive", False: "multiplicative", None: None}[given.get("additive")]
            usual = "factors" if given.get("factors") else task.form
            defaults["recombine"] = asked or ("auto" if variant == "best" else usual)
        defaults |= VARIANTS[variant]
        has_decoder = {**defaults, **given}.get("alpha", cls.alpha) > 0
        return defaults | dict(task.readings) if has_decoder else defaults

    @classmethod
    def help_groups(cls) -> dict[str, list[str]]:
        return {title: names.split() for title, names in _HELP_GROUPS.items()}

    def implied_by(self, name: str, value: Any) -> dict[str, Any]:
        old, new = (
            self.resolve(preset=self.preset, task=self.task, variant=variant).select(*Role)
            for variant in (self.variant, value)
        )
        return {name: new[name] for name in new if new[name] != old[name]}

    @property
    def task_spec(self) -> TaskSpec:
        return TASKS[self.task] if self.task else OWN_DATA

    @property
    def black(self) -> float:
        """The value of a black pixel."""
        return -0.5 if self.center_pixels else 0.0

    @property
    def _file(self) -> str | None:
        return self.images or self.data or self.factors

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.task, self._file, self.variant]))

    @property
    def approach(self) -> str:
        return self.variant

    @property
    def data_title(self) -> str:
        words = [
            self.task,
            self._file and PurePath(self._file).name,
            self.seen.replace("paper", ""),
        ]
        words += [
            as_flag(x, getattr(self, x))[2:] for x in ("columns", "thresholds") if getattr(self, x)
        ]
        return ", ".join(filter(None, [*words, "validation" if self.validation else ""]))

    def check_kept(self, given: Mapping[str, Any]) -> None:
        if (given.get("image_size") or 0) > MAX_SIDE:
            raise InputError(f"--image-size is past the limit of {MAX_SIDE} pixels a side.")

    def unused(self) -> dict[str, str]:
        form, searches = self.recombine, self.inference_steps > 0
        decoders = "a variant that trains a decoder, with --alpha above 0"
        search = "a variant that searches at inference time, such as proposed"
        recombining = "--variant recombine and best"
        names_form = form == ("additive" if self.additive else "multiplicative")
        has_pixels = self.task is None or self.task_spec.has_images
        found = dict.fromkeys(self.task_spec.fixed, f"other tasks than {self.task}")
        for is_used, names, applies_to in [
            (self.alpha, ["inference_steps", "reconstruction_l2"], decoders),
            (self.alpha or names_form, ["additive"], f"{decoders}, or in place of --recombine"),
            (self.beta, ["hidden_l2"], "a variant with a hidden penalty, with --beta above 0"),
            (searches, ["inference_rate", "inference_l2", "gamma"], search),
            (searches and self.gamma, ["memory_size", "manifold_l2"], f"{search}, with a --gamma"),
            (form, ["real_share"], recombining),
            (
                form and form != "factors",
                ["separator_width", "code_size", "code_penalty"],
                f"{recombining}, in a form that separates a sample's parts",
            ),
            (
                has_pixels and form in ("additive", "occlusive", "auto"),
                ["cohesion", "jitter"],
                f"{recombining}, on images, in the additive or the occlusive form",
            ),
            (
                has_pixels and form != "factors",
                ["pool_stride", "padding"],
                "the paper's extractor of images",
            ),
        ]:
            found |= {} if is_used else dict.fromkeys(names, applies_to)
        return found

    def usual(self) -> dict[str, Any]:
        forced: dict[str, Any] = {} if self.alpha else {"inference_steps": 0}
        if self.jitter is False:  # turning it off is harmless, and spares `best` a trial
            forced["jitter"] = False
        return super().usual() | dict(self.task_spec.fixed) | forced

    @property
    def label(self) -> str:
        source = self.task or ("factors" if self.factors else "data")
        return f"transfer-{source}-{self.variant}-{self.preset}"

    @property
    def paper(self) -> dict[str, float]:
        """The variant's figures, at any length of training, and under any of the readings."""
        if self.task not in ACCURACIES.get(self.variant, {}):
            return {}
        free = ["steps", "batch_size", "eval_samples", "pool_stride", "padding", "center_pixels"]
        free += ["reconstruction_l2", "hidden_l2", "inference_l2", "manifold_l2"]
        if self.additive == self.task_spec.additive:
            free.append("additive")
        if (self.task, self.variant) == ("overlap", "proposed") and self.memory_size in MEMORY:
            free.append("memory_size")
        if not self.inference_steps:
            free += ["gamma", "inference_rate", "memory_size"]
        if self.differs_from_presets(free, task=self.task, variant=self.variant):
            return {}
        if self.inference_steps and self.memory_size != TransferConfig.memory_size:
            return {"test_accuracy": MEMORY[self.memory_size][0]}
        train, test = ACCURACIES[self.variant][self.task]
        return {"train_accuracy": train, "test_accuracy": test}


_HELP_GROUPS = {
    "what to run": "variant task preset",
    "data": "images image_size data factors thresholds columns seen validation center_pixels",
    "networks and training, for every variant": (
        "latent_size pool_stride padding steps batch_size learning_rate schedule all_combinations "
        "matmul_precision eval_samples"
    ),
    "--variant proposed and its ablations: the training loss": (
        "additive alpha beta eta reconstruction_l2 hidden_l2"
    ),
    "--variant proposed and its ablations: the search at inference time": (
        "inference_steps inference_rate gamma memory_size inference_l2 manifold_l2"
    ),
    "--variant recombine and best": (
        "recombine separator_width code_size code_penalty cohesion jitter real_share"
    ),
}
_STANDARD = {"alpha": 0, "beta": 0, "eta": 0, "inference_steps": 0}
VARIANTS: dict[str, dict[str, Any]] = {
    "proposed": {},
    "standard": _STANDARD,
    "no-noise": {"eta": 0},
    "no-auxiliary": {"alpha": 0, "inference_steps": 0},
    "no-manifold": {"gamma": 0},
    "recombine": _STANDARD,
    "best": _STANDARD | {"cohesion": 10.0, "jitter": None, "real_share": None},
    "ceiling": _STANDARD | {"all_combinations": True},
}
# The ceiling trains as `recombine` does, so that only their samples differ.
_SCHEDULES: dict[str, dict[str, Any]] = {
    "paper": {"steps": 3_000, "batch_size": 100, "learning_rate": 3e-3, "schedule": "cosine"},
    "quick": {"steps": 1_500, "batch_size": 60, "learning_rate": 3e-3, "schedule": "cosine"},
}
_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "quick": {"steps": 600, "batch_size": 80, "learning_rate": 3e-3, "eval_samples": 200},
}


def transfer_config(**settings: Any) -> TransferConfig:
    """Resolves a transfer run's settings, which are named as the flags of `compjax transfer` are.

    The task, the preset (`quick` unless given) and the variant fill in defaults, in that order.
    Any other setting overrides them. Words is quick as it is, and has one size for both presets.

    Args:
        **settings: Any that `compjax transfer --help` lists under training or evaluation, with `_`
            for `-`; and `variant` and `preset`.

    Examples:
        >>> import compjax
        >>> config = compjax.transfer_config(task="words", variant="no-noise")
        >>> config.beta, config.eta
        (0.1, 0.0)
    """
    return TransferConfig.resolve(**settings)
