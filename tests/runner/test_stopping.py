"""Tests that a signal stops a run in every phase, and that a damaged compilation cache does not."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY_WORDS, as_flags

pytestmark = pytest.mark.slow

# This method hangs in the given phase, which imitates a long parse or a long grammar induction.
ENDLESS = """
import dataclasses, sys, time
import jax, jax.numpy as jnp, optax
import compjax
from compjax.cli import start

PHASE = sys.argv.pop()

def hang():
    print("hanging", file=sys.stderr, flush=True)
    time.sleep(3600)

class Line(compjax.Experiment):
    def init(self, key):
        return compjax.State.start(key, jnp.zeros(()), optax.sgd(1))

    def step(self, state):
        if PHASE == "training":
            jax.lax.cond(state.step == 7, lambda: jax.debug.callback(hang), lambda: None)
        return state._replace(step=state.step + 1), {"loss": state.params}

    def score(self, key, params, batch):
        jax.debug.callback(hang)
        return compjax.Scores({"test_accuracy": (params, params + 1)})

@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyConfig(compjax.Config):
    method = "toy"

class Toy(compjax.Method):
    config, summary = ToyConfig, "Hang."

    def prepare(self, config, kernels, parts, manifest):
        if PHASE == "preparing":
            hang()
        return compjax.Job(config, Line(steps=10), chunk=5)

compjax.register_method(Toy())
start()
"""


@pytest.mark.parametrize(("phase", "step"), [("preparing", None), ("training", 5), ("scoring", 10)])
def test_sigterm_stops_a_call_that_would_never_end(tmp_path, phase, step):
    command = [sys.executable, "-c", ENDLESS, "toy", "--out", tmp_path, phase]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert any(line.endswith("hanging\n") for line in child.stderr)
            child.terminate()
            errors = child.communicate(timeout=100)[1]
        finally:
            child.kill()
    assert child.returncode == 128 + signal.SIGTERM
    assert "Run the same command again" in errors and "Traceback" not in errors
    steps = [int(path.stem.removeprefix("step-")) for path in tmp_path.rglob("step-*.npz")]
    assert max(steps, default=None) == step


def test_a_truncated_cache_is_compiled_again(start, tmp_path):
    settings = {name: TINY_WORDS[name] for name in ("task", "steps", "batch_size")}
    command = ["transfer", *as_flags(settings), "--variant=standard", "--json", "--out"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    first = json.loads(start(*command, tmp_path / "first", env=environment).communicate()[0])
    (for_this_processor,) = Path(tmp_path, "cache").iterdir()
    programs = list(for_this_processor.iterdir())
    for path in programs:
        path.write_bytes(path.read_bytes()[:100])
    second = json.loads(start(*command, tmp_path / "second", env=environment).communicate()[0])
    assert programs and second["metrics"] == first["metrics"]
