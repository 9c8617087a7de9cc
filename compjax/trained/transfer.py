"""A trained extractor, predictor and decoder, with their memory."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from compjax.config import Role, TransferConfig
from compjax.data import pictures, samples
from compjax.errors import InputError
from compjax.jobs import tasks
from compjax.jobs.parts import Parts
from compjax.jobs.transfer import make_search
from compjax.runs.files import read_arrays
from compjax.runs.loop import scalars
from compjax.runs.store import RunDir
from compjax.trained.params import load_params
from compjax.transfer.compositions import spell

_BATCH = 8

Inputs = np.ndarray | Array | Sequence[Any]


class TransferRun:
    """One seed of a transfer run, from `load_run`.

    The methods that take `params` are pure. They take a batch of samples as the networks see them,
    which `encode` makes, and latents of shape `(samples, components, size)`.

    Attributes:
        config: The run's settings.
        params: The trained parameters, under `extractor`, `predictor` and `decoder`.
        memory: The latents of training samples; None for a run with no search.
        label_names: For each component, its classes' names.
        input_shape: The shape of one sample.
    """

    def __init__(
        self,
        source: RunDir,
        manifest: Mapping[str, Any],
        config: TransferConfig,
        seed: int,
        parts: Parts,
    ) -> None:
        self.config = config
        self.label_names = [tuple(names) for names in manifest["label_names"]]
        self.input_shape = tuple(manifest["input_shape"])
        classes, tuned = tuple(map(len, self.label_names)), jax.default_backend() == "cpu"
        self._search = make_search(config, self.input_shape, classes, tuned, parts)
        x = np.zeros((1, *self.input_shape), np.float32)
        self.params = load_params(
            source,
            seed,
            config.steps,
            lambda key: self._search.model.init(key, x),  # type: ignore[arg-type]
        )
        self.memory = read_arrays(source.seed_folder(seed) / "extras.npz").get("memory")
        if self.memory is None and config.inference_steps:
            raise InputError(
                f"Seed {seed} in {source.path} has no memory yet. Run its command again to finish."
            )
        self._jitted = jax.jit(self._answer, static_argnums=3)

    def extract(self, params: PyTree, x: Array) -> Array:
        """The extractor's latents, before any search."""
        return self._search.start(params, x)

    def search(self, params: PyTree, memory: ArrayLike | None, x: Array) -> Array:
        """The latents after the run's search, if it has one."""
        start = self.extract(params, x)
        if not self._search.steps:
            return start
        hyper: Any = scalars(self.config.select(Role.EVALUATION, traced=True))
        return self._search(params, jax.numpy.asarray(memory), x, start, hyper)[0]

    def classify(self, params: PyTree, latents: Array) -> list[Array]:
        """Each component's logits."""
        return list(self._search.model.apply("predictor", params, latents))

    def decode(self, params: PyTree, latents: Array) -> Array:
        """The samples that the latents stand for."""
        self._need_decoder()
        return self._search.model.apply("decoder", params, latents)

    def encode(self, inputs: Inputs) -> np.ndarray:
        """A batch as the networks see it.

        Args:
            inputs: An array of samples, as bytes or as floats; or a list of such samples, of paths
                to pictures and .npy files, or of compound words.
        """
        if isinstance(inputs, str | os.PathLike) or len(inputs) == 0:
            raise InputError("Give a list or an array of one or more samples.")
        if isinstance(inputs, Sequence):
            return np.concatenate([self._encode_one(item) for item in inputs])
        return self._encode_array(np.asarray(inputs), "The input")

    def predict(self, inputs: Inputs) -> list[tuple[str, ...]]:
        """Each sample's labels, by name. It takes what `encode` takes."""
        rows = (row for found in self._answers(inputs, False) for row in found["labels"])
        return [tuple(map(tuple.__getitem__, self.label_names, row.tolist())) for row in rows]

    def recover(self, inputs: Inputs) -> dict[str, np.ndarray]:
        """The `reconstructions`, and from an additive decoder the `recovered_components`."""
        self._need_decoder()
        found = jax.tree.map(lambda *y: np.concatenate(y), *self._answers(inputs, True))
        return {name: y - tasks.black(self.config) for name, y in found.items()}

    def _need_decoder(self) -> None:
        if self._search.model.decoder is None:
            raise InputError("This run has no decoder: it was trained at alpha 0.")

    def _answers(self, inputs: Inputs, decoded: bool) -> Iterator[dict[str, np.ndarray]]:
        x = self.encode(inputs)
        for start in range(0, len(x), _BATCH):
            batch = x.take(range(start, start + _BATCH), axis=0, mode="clip")
            with jax.default_matmul_precision(self.config.matmul_precision):
                found = self._jitted(self.params, self.memory, batch, decoded)
            yield {name: np.asarray(y)[: len(x) - start] for name, y in found.items()}

    def _answer(self, params: PyTree, memory: Array, x: Array, decoded: bool) -> dict[str, Array]:
        latents, model = self.search(params, memory, x), self._search.model
        return (
            model.recover(params, latents) if decoded else {"labels": model.label(params, latents)}
        )

    def _encode_one(self, item: Any) -> np.ndarray:
        if not isinstance(item, str | os.PathLike):
            return self._encode_array(np.asarray(item)[None], "The input")
        if Path(item).suffix == ".npy":
            return self._encode_array(samples.read_array(Path(item)), str(item))
        if self.config.task == "words":
            length, symbols = self.input_shape
            if not re.fullmatch(f"[a-z]{{1,{length}}}", word := str(item).lower()):
                raise InputError(
                    f"A compound word has 1 to {length} letters, a to z: not {item!r}."
                )
            codes = np.pad(spell((word,)).items, ((0, 0), (0, length - len(word))))
            return np.eye(symbols, dtype=np.float32)[codes]
        if not pictures.is_picture(self.input_shape):
            raise InputError(f"This run's samples are not pictures. Give {item} as an .npy file.")
        pixels = pictures.fit(pictures.read(Path(item)), *self.input_shape[:2])
        if pixels.shape[2] != self.input_shape[2]:
            grey = pixels.mean(axis=2, keepdims=True).round().astype(np.uint8)
            pixels = np.broadcast_to(grey, self.input_shape)
        return self._encode_array(pixels[None], str(item))

    def _encode_array(self, x: np.ndarray, where: str) -> np.ndarray:
        """One sample or a batch. A last axis of one may be left out."""
        shape = self.input_shape
        shapes = [shape, shape[:-1]] if shape[-1] == 1 else [shape]
        if x.shape[1:] not in shapes and x.shape not in shapes:
            raise InputError(f"{where} has the shape {x.shape}; a sample here has {shape}.")
        flat = samples.as_inputs(x.reshape(-1, int(np.prod(shape))), where)
        scale = 255 if flat.dtype == np.uint8 else 1
        return flat.reshape(-1, *shape).astype(np.float32) / scale + tasks.black(self.config)
