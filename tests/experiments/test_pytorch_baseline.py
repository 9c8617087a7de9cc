"""The benchmark's PyTorch models compute what ours do, given our weights."""

import importlib

import jax
import numpy as np
import pytest
from helpers import assert_close, normal, random_like, tiny_meta

import compjax

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)


@pytest.fixture
def pytorch():
    """It needs the `benchmark` extra, and fails without it."""
    return importlib.import_module("benchmarking.pytorch")


def tensor(x):
    import torch

    return torch.tensor(np.array(x))


def test_meta_seq2seq(pytorch):
    experiment = compjax.build(tiny_meta(row="A", layers=2, dropout=0))
    learner, episode = experiment.learner, jax.jit(experiment.episode)(KEY)
    params = random_like(jax.eval_shape(learner.init, KEY, episode), 0.6)
    weights = {}
    for name in ("context", "attention", "output"):
        weights |= {
            f"{name}.weight": params[f"{name}_kernel"].T,
            f"{name}.bias": params[f"{name}_bias"],
        }
    for name in ("command_encoder", "target_encoder", "decoder"):
        ours = params[name]
        weights[f"{name}.embedding.weight"] = ours["embedding"]
        for depth, direction in np.ndindex(2, len(ours["bias_0"])):
            end = f"l{depth}" + "_reverse" * direction
            weights[f"{name}.lstm.weight_ih_{end}"] = ours[f"input_kernel_{depth}"][direction].T
            weights[f"{name}.lstm.weight_hh_{end}"] = ours[f"hidden_kernel_{depth}"][direction].T
            for side in ("ih", "hh"):
                weights[f"{name}.lstm.bias_{side}_{end}"] = ours[f"bias_{depth}"][direction] / 2
    model = pytorch.MetaSeq2Seq(14, 7, learner.module.width).eval()
    model.load_state_dict(jax.tree.map(tensor, weights))
    parts = jax.tree.leaves(jax.tree.map(lambda *halves: np.concatenate(halves), *episode))
    inputs = [tensor(part).long() for part in parts]
    theirs = model(*inputs, episode.support.size).item()
    assert theirs == pytest.approx(float(jax.jit(learner.loss)(KEY, params, episode)), rel=1e-4)


def test_overlap_networks(fake_digits, pytorch):
    ours = compjax.build(compjax.transfer_config(task="overlap")).model
    x = normal(np.random.default_rng(1), 3, 28, 28, 1)
    params = random_like(jax.eval_shape(ours.init, KEY, x), 0.1)
    model, weights = pytorch.Overlap(), {}
    for k in range(2):
        g, h = params["extractor"], params["decoder"]
        for place, name in [(0, "conv1"), (3, "conv2")]:
            weights[f"extractors.{k}.{place}.weight"] = g[f"{name}_{k}_kernel"].transpose(
                3, 2, 0, 1
            )
            weights[f"extractors.{k}.{place}.bias"] = g[f"{name}_{k}_bias"]
        kernel = g[f"dense_{k}"]["kernel"].reshape(121, 64, 32)
        weights[f"extractors.{k}.6.weight"] = kernel.T.reshape(32, -1)
        weights[f"extractors.{k}.6.bias"] = g[f"dense_{k}"]["bias"]
        # PyTorch pads the other end of each axis, so its decoder draws our image turned half round.
        kernel, bias = (h[f"dense_{k}"][n].reshape(-1, 49, 32)[:, ::-1] for n in ("kernel", "bias"))
        weights[f"decoders.{k}.0.weight"] = kernel.T.reshape(-1, 32)
        weights[f"decoders.{k}.0.bias"] = bias.T.ravel()
        for place, name in [(3, "conv1"), (5, "conv2"), (7, "conv3")]:
            weights[f"decoders.{k}.{place}.weight"] = h[f"{name}_{k}_kernel"].transpose(2, 3, 0, 1)
            weights[f"decoders.{k}.{place}.bias"] = h[f"{name}_{k}_bias"]
    model.requires_grad_(False).load_state_dict(jax.tree.map(tensor, weights), strict=False)
    image = tensor(x.transpose(0, 3, 1, 2))
    latents = model.extract(image)
    expected = ours.extract(params, x)
    assert_close(latents.cpu().numpy().swapaxes(0, 1), expected, 1e-3)
    error = np.linalg.norm((ours.decode(params, expected) - x).reshape(3, -1), axis=1)
    assert_close(model.error(latents, image.flip(2, 3)).cpu().numpy(), error, 1e-3)
