import threading
import uuid

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from compjax.runner import programs


@pytest.fixture
def command_line(monkeypatch):
    """An event to set. JAX's own cache takes every program, and is put back afterwards."""
    names = "jax_enable_compilation_cache", "jax_persistent_cache_min_compile_time_secs"
    before = {name: jax.config.values[name] for name in names}
    jax.config.update(names[1], 0)
    monkeypatch.setattr(programs, "IS_COMMAND_LINE", threading.Event())
    yield programs.IS_COMMAND_LINE
    for name, value in before.items():
        jax.config.update(name, value)
    programs._take_over_cache.cache_clear()
    compilation_cache.reset_cache()


def test_the_command_line_finds_a_program_again_unless_anything_differs(command_line, monkeypatch):
    traced, unique = [], uuid.uuid4()  # the cache may outlive a run of the tests

    def call(factor, size=2):
        """Each is a new function, as in a new process."""
        jitted = jax.jit(lambda x: traced.append(factor) or {"y": factor * jnp.exp(x)})
        kept = programs.keep(jitted, (unique, factor), jax.devices()[:1])
        return kept(np.zeros(size, np.float32))["y"].tolist()

    assert [call(3), call(3)] == [[3, 3]] * 2 and traced == [3, 3]  # a library keeps none
    command_line.set()
    assert [call(3), call(3), call(4), call(3, 1)] == [[3, 3], [3, 3], [4, 4], [3]]
    assert traced[2:] == [3, 4, 3]
    assert programs._digest(["ab"] * 2) == programs._digest(["ab", "".join("ab")])
    with jax.default_matmul_precision("high"):
        call(3)
    monkeypatch.setattr(programs, "_software", lambda: "edited")
    assert [call(3), call(3)] == [[3, 3]] * 2 and traced[5:] == [3, 3]


def test_a_program_that_calls_back_runs_and_is_not_kept(command_line):
    command_line.set()
    for _ in range(2):
        jitted = jax.jit(lambda x: jax.pure_callback(np.negative, x, x))
        kept = programs.keep(jitted, "calls back", jax.devices()[:1])
        assert kept(np.ones(1, np.float32)).tolist() == [-1]
