"""Writes a small invented language as train.tsv and test.tsv, in the current folder.

Four words name colours. `fep` repeats the colour before it, `blik` joins two phrases in order, and
`kiki` joins them in reverse. So `dax fep kiki wif` means GREEN RED RED. In the training set, `zup`
appears only as a one-word command, and every test command combines it with other words.
"""

import itertools
from pathlib import Path

COLOURS = {"dax": "RED", "wif": "GREEN", "lug": "BLUE", "zup": "YELLOW"}

phrases = COLOURS | {f"{word} fep": f"{colour} {colour}" for word, colour in COLOURS.items()}
pairs = dict(phrases)
for (first, one), (second, other) in itertools.product(phrases.items(), repeat=2):
    pairs[f"{first} blik {second}"] = f"{one} {other}"
    pairs[f"{first} kiki {second}"] = f"{other} {one}"

test = [command for command in pairs if "zup" in command and command != "zup"]
# The one-word commands are repeated, so that an episode's solved examples are likely to have them.
train = [command for command in pairs if command not in test] + list(COLOURS) * 10
for name, commands in [("train", train), ("test", test)]:
    rows = [f"{command}\t{pairs[command]}\n" for command in commands]
    Path(f"{name}.tsv").write_text("command\ttarget\n" + "".join(rows), "utf-8")
