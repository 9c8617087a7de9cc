"""Tests with real processes: signals, resuming on other devices, and two hosts on loopback."""

import json
import signal
import socket
import time

import chex
import numpy as np
import pytest
from helpers import TINY_META, as_flags, assert_close, last_checkpoint, read_json
from toys import colour_language, write_tsv

import compjax

pytestmark = pytest.mark.slow

STEPS = 1000
# The noise makes training use every key stream. Without a decoder, each process starts sooner.
SETTINGS = {"task": "words", "steps": STEPS, "batch_size": 32, "learning_rate": 1e-4, "alpha": 0}
WORDS = ["transfer", *as_flags(SETTINGS), "--seeds=3", "--checkpoint-seconds=0", "--json"]


def finish(child):
    output, errors = child.communicate(timeout=300)
    assert child.returncode == 0, errors
    return json.loads(output) if output else None


def wait_for_checkpoint(child, out, seed=0):
    deadline = time.monotonic() + 300
    while not list(out.glob(f"checkpoint/seed-{seed}/step-*.npz")):
        assert child.poll() is None, child.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    out = tmp_path_factory.mktemp("reference")
    compjax.run(compjax.transfer_config(**SETTINGS), seeds=3, out=out, progress=False)
    return out


def assert_matches(out, reference):
    """Compares two runs up to rounding, which depends on the number of devices and threads."""
    ours, theirs = (read_json(folder / "result.json") for folder in (out, reference))
    for name, metric in theirs["metrics"].items():
        assert ours["metrics"][name]["per_seed"] == pytest.approx(metric["per_seed"], abs=2)
    for seed in range(3):
        assert_close(*(last_checkpoint(folder, seed)["curves/loss"] for folder in (out, reference)))


def test_a_run_survives_every_kind_of_stop_bit_for_bit(start, reference, tmp_path):
    command = [*WORDS, "--cpu-devices=2", "--out", tmp_path]
    for number in (signal.SIGINT, signal.SIGKILL):  # a later test sends SIGTERM
        before = set(tmp_path.glob("checkpoint/*/step-*.npz"))
        child = start(*command)
        while set(tmp_path.glob("checkpoint/*/step-*.npz")) <= before:
            assert child.poll() is None, child.communicate()
            time.sleep(0.01)
        child.send_signal(number)
        output, errors = child.communicate(timeout=100)
        assert output == ""
        assert "Traceback" not in errors
        if number != signal.SIGKILL:
            assert child.returncode == 128 + number
            assert "Run the same command again" in errors
    result = finish(start(*command))
    step = result["resumed_from_step"]
    assert 0 < step < STEPS
    assert result == read_json(reference / "result.json") | {"resumed_from_step": step}
    assert read_json(tmp_path / "curves.json") == read_json(reference / "curves.json")
    for seed in range(3):
        chex.assert_trees_all_equal(
            last_checkpoint(tmp_path, seed), last_checkpoint(reference, seed)
        )


def test_a_killed_meta_run_resumes_bit_for_bit(start, tmp_path):
    """The run uses `--keep-best`, so its best weights must survive too."""
    train, test = colour_language()
    files = {"train": train, "dev": test[:20], "test": test[20:]}
    settings = {name: write_tsv(tmp_path / f"{name}.tsv", lines) for name, lines in files.items()}
    settings |= TINY_META | {"episodes": 1_500, "layers": 1, "dev_checks": 5}
    command = ["meta", *as_flags(settings), "--keep-best", "--kernels=plain", "--json"]
    command += ["--checkpoint-seconds=0", "--out"]
    whole = finish(start(*command, tmp_path / "whole"))
    child = start(*command, tmp_path / "killed")
    wait_for_checkpoint(child, tmp_path / "killed")
    child.kill()
    child.wait()
    resumed = finish(start(*command, tmp_path / "killed"))
    assert 0 < resumed["resumed_from_step"] < 1_500
    assert resumed == whole | {"resumed_from_step": resumed["resumed_from_step"]}
    np.testing.assert_equal(*(last_checkpoint(tmp_path / name, 0) for name in ("killed", "whole")))


def test_a_second_process_is_refused_and_one_device_resumes_for_four(start, reference, tmp_path):
    child = start(*WORDS, "--cpu-devices=4", "--out", tmp_path)
    wait_for_checkpoint(child, tmp_path, seed=2)
    child.send_signal(signal.SIGSTOP)
    second = start(*WORDS, "--out", tmp_path)
    assert "Another process is running" in second.communicate(timeout=100)[1]
    assert second.returncode == 2
    child.kill()
    child.wait()
    result = finish(start(*WORDS, "--cpu-devices=1", "--out", tmp_path))
    assert 0 < result["resumed_from_step"] < STEPS
    assert_matches(tmp_path, reference)


def start_two(start, tmp_path, *second_flags):
    """Starts two processes. Only the first sees the run's folder; the second has more devices."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [*WORDS, "--cpu-devices=1", "--num-processes=2", "--coordinator", address]
    flags.append("--heartbeat-seconds=12")
    return (
        start(*flags, "--process-id=0", "--out", tmp_path / "leader"),
        start(
            *flags, "--process-id=1", "--cpu-devices=2", "--out", tmp_path / "other", *second_flags
        ),
    )


def test_two_processes_stop_together_and_resume_to_the_same_result(start, reference, tmp_path):
    leader, other = start_two(start, tmp_path)
    wait_for_checkpoint(leader, tmp_path / "leader", seed=1)
    other.terminate()
    assert [child.wait(timeout=100) for child in (leader, other)] == [128 + signal.SIGTERM] * 2

    for victim in (1, 0):
        before = set(tmp_path.rglob("step-*.npz"))
        children = start_two(start, tmp_path)
        while set(tmp_path.rglob("step-*.npz")) <= before:
            assert children[0].poll() is None, children[0].communicate()
            time.sleep(0.01)
        children[victim].kill()
        survivor = children[1 - victim]
        errors = survivor.communicate(timeout=100)[1]
        assert survivor.returncode != 0
        # JAX's own watchdog may be the first to notice.
        assert (
            "Another process of this run has stopped" in errors or "Terminating process" in errors
        )

    result, silence = map(finish, start_two(start, tmp_path))
    assert silence is None
    assert not (tmp_path / "other").exists()
    assert result["environment"]["processes"] == 2
    assert result["resumed_from_step"] > 0
    assert_matches(tmp_path / "leader", reference)


def test_processes_that_disagree_are_refused(start, tmp_path):
    for child in start_two(start, tmp_path, "--beta=1"):
        assert "differ in their settings" in child.communicate(timeout=100)[1]
        assert child.returncode == 2
