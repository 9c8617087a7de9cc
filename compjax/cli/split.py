"""`compjax split`: divides a file of pairs into training, test and development files."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from compjax.config import no_effect
from compjax.errors import InputError
from compjax.meta.config import MetaConfig, file_names
from compjax.output_files import local_path, replace_files, to_json
from compjax.settings import Settings, setting, take

# These settings of the meta method decide how the input file is read.
READING_SETTINGS = ["header", "columns", "tokenize", "lowercase"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitOptions(Settings):
    """The flags of `compjax split` that are not settings of the meta method."""

    by: str | None = setting(
        None,
        "the rule that picks the test set: random; length (the longest targets); word:W or "
        'phrase:"W W" (the commands that combine it with other words); case:NAME (the lines with '
        "that label in the case column); template (whole patterns of targets); or mcd (maximum "
        "compound divergence)",
    )
    out: str | None = setting(
        None, "the folder in which to write train.tsv and test.tsv", path=True
    )
    test_share: float = setting(
        0.2,
        "the fraction of distinct commands to put in the test set, under the rules random, length, "
        "template and mcd",
        at_most=1,
    )
    dev_share: float = setting(
        0.0, "the fraction of distinct commands to move from training to dev.tsv", at_most=1
    )
    seed: int = setting(
        0, "the random seed for the rules random, template and mcd, and for --dev-share"
    )
    json: bool = setting(False, "print the result as one JSON object")

    def check_used(self) -> None:
        """Refuses options that the rule would ignore."""
        rule = str(self.by).partition(":")[0]
        if rule in ("word", "phrase", "case") and self.test_share != SplitOptions.test_share:
            raise InputError(no_effect("test_share", "--by random, length, template and mcd"))
        if rule in ("word", "phrase", "case", "length") and self.seed and not self.dev_share:
            raise InputError(no_effect("seed", "--by random, template and mcd, and to --dev-share"))


def difficulty_as_text(difficulty: Mapping[str, Any]) -> str:
    """Describes the result of `divergence.difficulty` in sentences."""

    def divergences(split: Mapping[str, Any]) -> str:
        atoms, compounds = split["atom_divergence"], split["compound_divergence"]
        if compounds is None:
            return f"atom divergence {atoms:.3f}, and no compounds (every line is one token)"
        return f"atom divergence {atoms:.3f} and compound divergence {compounds:.3f}"

    return (
        f"This split has {divergences(difficulty)}.\n"
        f"A random split of the same lines has {divergences(difficulty['random_split'])}.\n"
        f"Test targets that also appear in training: {difficulty['test_targets_in_training']:,} of "
        f"{difficulty['test_examples']:,}.\n{difficulty['definitions']}"
    )


def run(flags: dict[str, Any]) -> str:
    """Splits the files that the flags name, writes the new files, and returns what to print."""
    from compjax.datasets.splits import divergence, pair_splits, split_files
    from compjax.datasets.text.pair_files import read_with_cases
    from compjax.datasets.text.pairs import Lines, check_has_spaces

    reading, files = take(flags, READING_SETTINGS), flags.pop("files")
    config, options = MetaConfig.resolve(train=files, test=files, **reading), SplitOptions(**flags)
    if options.by is None or options.out is None:
        raise InputError("A split needs a rule (--by) and an output folder (--out).")
    options.check_used()
    folder, lines = local_path(options.out), read_with_cases(files, config.header, config.columns)
    split_files.check_replaceable(folder, files, lines)
    tokens = config.tokenizer.pairs(lines.pairs)
    rule, _, phrase = options.by.partition(":")
    by = options.by
    if rule in ("word", "phrase") and config.tokenize != "whitespace":
        # The phrase must be tokenized like the commands in which it is looked for.
        by = f"{rule}:" + " ".join(config.tokenizer(phrase.strip('"')))
    if "tokenize" not in reading:
        check_has_spaces([], tokens, file_names(files))
    is_test = pair_splits.split_pairs(
        tokens, by, test_share=options.test_share, seed=options.seed, cases=lines.cases
    )
    masks = {"train": ~is_test, "test": is_test}
    if options.dev_share:
        masks["dev"] = pair_splits.development_set(tokens, is_test, options.dev_share, options.seed)
        masks["train"] &= ~masks["dev"]
    indices = {name: mask.nonzero()[0].tolist() for name, mask in masks.items()}
    sets = {
        name: Lines([lines.pairs[i] for i in kept], lines.cases and [lines.cases[i] for i in kept])
        for name, kept in indices.items()
    }
    replace_files(folder, split_files.contents(sets))

    train, test = ([tokens[i] for i in indices[name]] for name in ("train", "test"))
    result: dict[str, Any] = {f"{name}_examples": len(kept) for name, kept in indices.items()}
    result |= divergence.difficulty(train, test)
    if options.json:
        return to_json(result)
    sizes = ", ".join(f"{name}.tsv has {len(kept):,} lines" for name, kept in indices.items())
    return f"In {folder}, {sizes}.\n{difficulty_as_text(result)}\n"
