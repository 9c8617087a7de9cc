"""The benchmark's PyTorch models compute what ours do, given our weights."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import assert_close, normal, tiny_meta

import compjax
from compjax.jobs import meta, transfer

torch = pytest.importorskip("torch", reason="needs the benchmark extra")
from benchmarking import pytorch  # noqa: E402

KEY = jax.random.key(0)


def tensor(x):
    return torch.tensor(np.array(x), device=pytorch.DEVICE)


def random_like(shapes, scale):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: scale * normal(rng, *x.shape), shapes)


def test_meta_seq2seq():
    job = meta.build(tiny_meta(row="A", layers=2, dropout=0), tuned=True)
    learner, episode = job.trainer.learner, job.trainer.episode(KEY, job.train_data)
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
    model = pytorch.MetaSeq2Seq(*dataclasses.astuple(learner)[:3]).to(pytorch.DEVICE).eval()
    model.load_state_dict(jax.tree.map(tensor, weights))
    parts = jax.tree.leaves(jax.tree.map(lambda *halves: np.concatenate(halves), *episode))
    inputs = [
        tensor(part).long() if part.ndim == 2 else tensor(part).long().cpu() for part in parts
    ]
    theirs = model(*inputs, episode.support.size).item()
    assert theirs == pytest.approx(float(jax.jit(learner.loss)(KEY, params, episode)), rel=1e-4)


def test_overlap_networks(fake_digits):
    ours = transfer.build(compjax.transfer_config(task="overlap"), tuned=True).trainer.model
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
    expected = ours.apply("extractor", params, x)
    assert_close(latents.cpu().numpy().swapaxes(0, 1), expected, 1e-3)
    error = ours.reconstruction_error(params, expected, x, "norm")
    assert_close(model.error(latents, image.flip(2, 3)).cpu().numpy(), error, 1e-3)
