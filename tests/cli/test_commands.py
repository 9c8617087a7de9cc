import json
import re
import subprocess
import sys

import jax
import pytest
from helpers import TINY_META, TINY_WORDS, as_flags, job_of, read_json, tiny_meta, tiny_words

import compjax
from compjax.cli import commands, demo, main
from compjax.cli.flags import make_parser
from compjax.datasets.text.pairs import decode
from compjax.meta.paper import ROWS
from compjax.runner.execution import loop
from compjax.runner.store.configs import config_from_json
from compjax.settings import Role, flag

WORDS = "transfer " + " ".join(as_flags(TINY_WORDS))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("meta --row Z", "--row"),
        ("meta --epis 3", "unrecognized"),
        ("meta --episodes 0", "--episodes must be a whole number from 1"),
        ("meta --width 1000000", "--width must be a whole number from 1 to 8,192"),
        ("meta --dropout 1", "--dropout must be"),
        ("meta --learning-rate nan", "--learning-rate must be"),
        ("meta --seeds 0", "--seeds must be"),
        ("meta --first-seed -1", "--first-seed must be"),
        ("meta --split addprim-jump", "Did you mean 'addprim_jump'"),
        ("meta --command-words jumps run", "Did you mean 'jump'"),
        ("meta --target-words jump", "no training target has the word 'jump'"),
        ("meta --command-words verbs --command-words run and", "more than one group"),
        ("meta --command-words word:all", "has the word 'all'"),
        ("meta --command-words none --target-words none", "no task to train on"),
        ("meta --row I --support-size 5", "too small to be always safe"),
        ("meta --lexicon absent.txt", "Cannot read absent.txt"),
        ("meta --sweep widht=1,2", "cannot vary 'widht'. Did you mean 'width'"),
        ("meta --sweep learning-rate", "NAME=V1,V2"),
        ("meta --sweep learning-rate=1,x", "not 'x'"),
        ("meta --sweep learning-rate=1,1", "different values"),
        ("meta --sweep learning-rate=1,-1", "--learning-rate must be"),
        ("meta --sweep learning-rate=1,2 --learning-rate 3", "once"),
        ("meta --process-id 0", "together"),
        ("meta --coordinator 127.0.0.1:1 --num-processes 2 --process-id 2", "below"),
        ("meta --coordinator 127.0.0.1 --num-processes 2 --process-id 0", "HOST:PORT"),
        ("transfer --variant standard --inference-steps 5", "trains a decoder"),
        ("transfer --task words --center-pixels", "is for the images"),
        ("transfer --task words --out /dev/null/run", "Cannot use /dev/null/run"),
        ("evaluate nowhere", "holds no checkpoint"),
        ("predict nowhere jump", "holds no checkpoint"),
        ("report nowhere", "holds no result.json"),
        ("episodes --seed -1", "--seed must be"),
        ("meta --train a.tsv", "go together"),
        ("meta --train a.tsv --test b.tsv --split length", "either --split"),
        ("meta --train a.tsv --test b.tsv", "Cannot read a.tsv"),
        ("transfer --data a.npz --task words", "either --task or --data"),
        ("transfer --data a.npz", "Cannot read a.npz"),
        ("transfer --images nowhere", "takes a folder or tfds:NAME"),
        ("transfer --images ''", "--images must be a path"),
        ("transfer --task words --out gs://bucket/run", "must be a local path"),
        ("meta --width 0 --layers " + "9" * 400, "to 8,192, not 0. --layers must be"),
        ("meta --train a b c --test d", "two parallel ones"),
        ("transfer --image-size 9", "needs --images"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_nothing(cli, tmp_path, line, cause):
    status, output, errors = cli(line)
    assert (status, output) == (2, "")
    assert cause in errors
    assert errors.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ("jump JUMP\nrun\n", "line 2: expected a word and its token"),
        ("jump JUMP\nrun JUMP\n", "line 2: 'run' or 'I_JUMP' is already paired"),
        ("hop JUMP\n", "line 1: no training command has the word 'hop'"),
    ],
)
def test_bad_lexicon(cli, tmp_path, content, cause):
    (tmp_path / "words.txt").write_text(content)
    status, _, errors = cli("meta --lexicon words.txt")
    assert status == 2
    assert cause in errors


def test_a_lexicon_file_sets_the_hold_out_and_gaps_are_named(tmp_path):
    (tmp_path / "words.txt").write_text("jump JUMP\nrun I_RUN\n")
    job = job_of(tiny_meta(lexicon=tmp_path / "words.txt"))
    assert job.manifest["tasks"] == 24 * 24 - 2
    assert "lacks look, walk, I_LOOK, I_WALK" in job.notes[0]


@pytest.mark.slow
def test_json_is_the_stored_result_and_the_same_command_finds_it(cli, tmp_path, monkeypatch):
    status, output, errors = cli(f"{WORDS} --seeds 2 --json")
    (stored,) = tmp_path.glob("runs/*/result.json")
    assert (status, json.loads(output)) == (0, read_json(stored))
    assert "loss" in errors
    assert "left" in errors
    monkeypatch.setattr(loop, "train", None)
    _, output, _ = cli(f"{WORDS} --seeds 2")
    metric = read_json(stored)["metrics"]["test_accuracy"]
    assert f"{metric['mean']:.1f} ± {metric['std']:.1f}" in output
    _, output, _ = cli(f"evaluate {stored.parent} --gamma 5 --json")
    assert json.loads(output)["config"]["gamma"] == 5


def test_a_sweep_prints_each_cell_and_names_what_diverged(cli):
    status, output, errors = cli(f"{WORDS} --seeds 2 --sweep learning-rate=0.001,1e9")
    first, second = (line.split() for line in output.splitlines()[2:4])
    assert (status, first[0], first[-1]) == (0, "0.001", "none")
    assert second == ["1e+09", "diverged", "diverged", "0", "1"]
    assert "Seed 1 has diverged" in errors


@pytest.mark.slow
def test_demo_prints_both_methods_and_reports_them(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "meta_config", lambda **x: tiny_meta(**x | TINY_META))
    monkeypatch.setattr(demo, "transfer_config", tiny_words)
    status, output, _ = cli("demo --out shown --kernels plain")
    assert status == 0
    for expected in ("row B", "The induced grammar has", "recombine", "proposed", "jump", "->"):
        assert expected in output
    assert "shown/report.html" in output
    page = (tmp_path / "shown" / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Attention over the solved", "search", "t-SNE"))


def test_exported_episodes_are_those_of_training(cli):
    job = job_of(compjax.meta_config(row="I"))
    episode = jax.jit(job.experiment.episode)(compjax.stream(jax.random.key(3), "episodes", 101))
    expected = [decode(row, job.manifest["target_vocabulary"]) for row in episode[1].targets.tokens]
    lines = cli("episodes --row I --seed 3 --episodes 102 --json")[1].splitlines()
    assert len(lines) == 102
    assert [pair["target"] for pair in json.loads(lines[-1])["queries"]] == expected


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("A", [552, 100, 100, 100]),
        ("B", [30, 0, 0, 0]),
        ("C", [23, 100, 0, 0]),
        ("D", [23, 0, 100, 0]),
    ],
)
def test_audit(cli, row, expected):
    found = json.loads(cli(f"audit --row {row} --json")[1])
    assert [found[name] for name in ("tasks", "commands", "targets", "pairs")] == expected
    assert (found["train_examples"], found["test_examples"]) == (14_670, 7_706)


def test_help_and_import_load_no_jax():
    script = (
        "import sys, compjax.cli\n"
        "try: compjax.cli.main(['meta', '--help'])\n"
        "except SystemExit: pass\n"
        "print({'jax', 'numpy', 'matplotlib', 'tensorflow_datasets'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--learner" in output
    assert output.endswith("set()\n")


def help_of(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(arguments)
    return capsys.readouterr().out


@pytest.mark.parametrize("command", commands.every())
def test_help_fits_two_screens(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert len(help_of(capsys, command, "--help").splitlines()) <= 70


@pytest.mark.parametrize("make", [compjax.meta_config, compjax.transfer_config])
def test_help_all_has_every_setting_once(make, capsys):
    config = make()
    listed = re.findall(r"(?m)^  (--[\w-]+)", help_of(capsys, config.method, "--help-all"))
    assert [listed.count(flag(name)) for name in config.names(*Role)] == [1] * len(
        config.names(*Role)
    )


def test_help_gives_the_default_of_each_preset(capsys):
    text = " ".join(help_of(capsys, "meta", "--help").split())
    quick, paper = compjax.meta_config(), compjax.meta_config(preset="paper")
    assert f"[quick: {quick.episodes}, paper: {paper.episodes}]" in text


def test_flags_override_rows_and_groups_repeat():
    line = "meta --row I --preset paper --width 9 --command-words a b --command-words c --no-memory"
    flags = vars(make_parser().parse_args(line.split()))
    assert flags.pop("command") == "meta"
    config = compjax.meta_config(**flags)
    assert (config.width, config.layers, config.memory) == (9, 2, False)
    assert (config.command_words, config.train_support) == ((("a", "b"), ("c",)), "safe")
    assert config.paper == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"hold_out": "none"},
        {"support_size": 1},
        {"query_size": 1},
        {"learning_rate": 9},
        {"lexicon": "a"},
    ],
)
def test_a_row_s_figure_stands_only_beside_its_protocol(settings):
    assert compjax.meta_config(row="A", width=8, episodes=9).paper["test_accuracy"] == 99.7
    assert compjax.meta_config(row="A", **settings).paper == {}


@pytest.mark.parametrize(
    "settings",
    [{"eta": 100}, {"gamma": 50}, {"inference_steps": 1}, {"memory_size": 1}, {"validation": True}],
)
def test_a_variant_s_figure_stands_only_beside_its_protocol(settings):
    assert compjax.transfer_config(steps=9, hidden_l2="sum").paper["test_accuracy"] == 69.4
    assert compjax.transfer_config(**settings).paper == {}


def test_seventeen_rows_need_thirteen_trainings():
    configs = [compjax.meta_config(row=row) for row in ROWS]
    assert len(configs) == 17
    assert len({str(config.select(Role.TRAINING)) for config in configs}) == 13
    assert all(config_from_json(json.loads(json.dumps(c.to_json()))) == c for c in configs)


def test_the_baseline_has_no_memory_and_no_permutations():
    job = job_of(tiny_meta(learner="seq2seq"))
    assert (job.manifest["tasks"], job.experiment.learner.module.memory) == (1, False)


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("proposed", (1, 0.3, 0.03, 1, 100)),
        ("standard", (0, 0, 0.03, 0, 0)),
        ("no-noise", (1, 0.3, 0.03, 0, 100)),
        ("no-auxiliary", (0, 0.3, 0.03, 1, 0)),
        ("no-manifold", (1, 0.3, 0, 1, 100)),
    ],
)
def test_variants(variant, expected):
    c = compjax.transfer_config(variant=variant, preset="paper")
    assert (c.alpha, c.beta, c.gamma, c.eta, c.inference_steps) == expected
    assert (c.steps, c.batch_size, c.memory_size, c.inference_rate) == (1000, 500, 500, 0.3)
