import jax
import pytest
from studies import shown_alone

import compjax
from compjax.datasets.named import scan_grammar


@pytest.mark.parametrize("seed", range(3))
def test_both_supports_are_true_and_one_shows_walk_only_alone(seed):
    experiment = compjax.build(compjax.meta_config(row="I"))
    _, supports = shown_alone.episode(jax.random.key(seed), experiment)
    corpus, meanings = compjax.datasets.scan("addprim_jump"), dict(scan_grammar.commands())
    lengths = {}
    for name, support in supports.items():
        pairs = corpus.decode(support)
        assert all(meanings[command] == target for command, target in pairs)
        lengths[name] = {len(command) for command, _ in pairs if "walk" in command}
    assert lengths["only alone"] == {1}
    assert max(lengths["as in training"]) > 1
