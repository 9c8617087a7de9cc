"""`compjax split`: a user's file as a training file, a test file and perhaps a development file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compjax.config import no_effect
from compjax.errors import InputError
from compjax.meta.config import MetaConfig, file_names
from compjax.output_files import local, replace_files, to_json
from compjax.settings import Settings, setting, take

READING = ["header", "columns", "tokenize", "lowercase"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings):
    by: str | None = setting(
        None,
        'the rule: random, length (of targets), word:W, phrase:"W W", case:NAME, template, or mcd '
        "for maximum compound divergence",
    )
    out: str | None = setting(None, "the folder for train.tsv and test.tsv", path=True)
    test_share: float = setting(
        0.2,
        "share of the distinct commands to test, for random, length, template and mcd",
        at_most=1,
    )
    dev_share: float = setting(
        0.0, "share of the distinct commands to move from training to dev.tsv", at_most=1
    )
    seed: int = setting(0, "for random, template, mcd and --dev-share")
    json: bool = setting(False, "print the result as one JSON object")

    def check_used(self) -> None:
        """Refuses options that the rule would ignore."""
        rule = str(self.by).partition(":")[0]
        if rule in ("word", "phrase", "case") and self.test_share != SplitOptions.test_share:
            raise InputError(no_effect("test_share", "--by random, length, template and mcd"))
        if rule in ("word", "phrase", "case", "length") and self.seed and not self.dev_share:
            raise InputError(no_effect("seed", "--by random, template and mcd, and to --dev-share"))


def difficulty_as_text(found: Mapping[str, Any]) -> str:
    """Words what `divergence.difficulty` has measured."""

    def both(figures: Mapping[str, Any]) -> str:
        atoms, compounds = figures["atom_divergence"], figures["compound_divergence"]
        if compounds is None:
            return f"atom divergence {atoms:.3f}, and no compounds (every line is one token)"
        return f"atom divergence {atoms:.3f}, compound divergence {compounds:.3f}"

    return (
        f"This split has {both(found)}.\n"
        f"A random split of the same lines has {both(found['random_split'])}.\n"
        f"Test targets that also appear in training: {found['test_targets_in_training']:,} of "
        f"{found['test_examples']:,}.\n{found['definitions']}"
    )


def run(flags: dict[str, Any]) -> str:
    """Splits the files that the flags name, writes the parts, and returns what to print."""
    from compjax.datasets.splits import divergence, pair_splits, split_files
    from compjax.datasets.text.pair_files import read_with_cases
    from compjax.datasets.text.pairs import Lines, check_spaced

    reading, files = take(flags, READING), flags.pop("files")
    config, options = MetaConfig.resolve(train=files, test=files, **reading), SplitOptions(**flags)
    if options.by is None or options.out is None:
        raise InputError("A split needs its rule as --by, and its folder as --out.")
    options.check_used()
    folder, lines = local(options.out), read_with_cases(files, config.header, config.columns)
    split_files.check_replaceable(folder, files, lines)
    tokens = config.tokenizer.pairs(lines.pairs)
    rule, _, phrase = options.by.partition(":")
    by = options.by
    if rule in ("word", "phrase") and config.tokenize != "whitespace":
        by = f"{rule}:{' '.join(config.tokenizer(phrase.strip(chr(34))))}"
    if "tokenize" not in reading:
        check_spaced([], tokens, file_names(files))
    held = pair_splits.split_pairs(
        tokens, by, test_share=options.test_share, seed=options.seed, cases=lines.cases
    )
    masks = {"train": ~held, "test": held}
    if options.dev_share:
        masks["dev"] = pair_splits.development_set(tokens, held, options.dev_share, options.seed)
        masks["train"] &= ~masks["dev"]
    numbers = {name: mask.nonzero()[0].tolist() for name, mask in masks.items()}
    parts = {
        name: Lines([lines.pairs[n] for n in each], lines.cases and [lines.cases[n] for n in each])
        for name, each in numbers.items()
    }
    replace_files(folder, split_files.contents(parts))

    found: dict[str, Any] = {f"{name}_examples": len(each) for name, each in numbers.items()}
    found |= divergence.difficulty(*([tokens[n] for n in numbers[x]] for x in ("train", "test")))
    if options.json:
        return to_json(found)
    sizes = ", ".join(f"{name}.tsv has {len(each):,} lines" for name, each in numbers.items())
    return f"In {folder}, {sizes}.\n{difficulty_as_text(found)}\n"
