"""Cuts words into T5's subword pieces, in a way that can be undone exactly.

T5's own tokenizer normalizes Unicode, and turns characters such as `{` and `<` into one unknown
token, so it could never write some targets. This one uses the same pieces without normalizing, and
can add a token for each character that they lack.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from compjax.errors import InputError
from compjax.pretrained.t5 import END, START, Rows

_WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece writes a space as this character.
_UNKNOWN = 2


@dataclasses.dataclass(frozen=True)
class T5Tokenizer:
    """The tokenizer of a model from `load_t5`. On ordinary text it equals that of `transformers`.

    Attributes:
        path: The model's `tokenizer.json`.
        size: The number of pretrained embeddings, which is the id of the first added character.
        added: The characters that have added tokens.

    Examples:
        >>> from compjax import pretrained
        >>> tokenizer = pretrained.load_t5("google-t5/t5-small").tokenizer  # doctest: +SKIP
        >>> tokenizer = tokenizer.covering(["{ x < 2 }"])  # doctest: +SKIP
        >>> tokenizer.added, tokenizer.decode(tokenizer.encode("{x<3}"))  # doctest: +SKIP
        ('<{}', '{x<3}')
    """

    path: Path
    size: int
    added: str = ""

    def covering(self, texts: Iterable[str]) -> Self:
        """Returns a tokenizer with added tokens for all characters of the texts that need them."""
        words = {word for text in texts for word in text.split()}
        lacking = {x for word in words for x in self._cut(word) if isinstance(x, str)}
        return dataclasses.replace(
            self, added=self.added + "".join(sorted(lacking - {*self.added}))
        )

    def pieces(self, word: str) -> list[int]:
        """Returns the ids of one word. A character without a token becomes the unknown token."""
        cut = self._cut(word)
        return [self._added_ids.get(x, _UNKNOWN) if isinstance(x, str) else x for x in cut]

    def encode(self, text: str) -> list[int]:
        """Returns the ids of a text, followed by the end token."""
        return [*(x for word in text.split() for x in self.pieces(word)), END]

    def rows(self, texts: Sequence[str]) -> Rows:
        """Encodes each text into a row of its own."""
        encoded = list(map(self.encode, texts))
        ids = np.full((len(texts), max(map(len, encoded))), START, np.int32)
        for row, each in zip(ids, encoded, strict=True):
            row[: len(each)] = each
        return Rows(ids, (ids != START).astype(np.int32))

    def decode(self, ids: Any) -> str:
        """Returns the text of the ids before the first end token, with single spaces."""
        row = [*np.asarray(ids).tolist(), END]
        return " ".join("".join(map(self._text, row[: row.index(END)])).split())

    def _text(self, piece: int) -> str:
        if piece >= self.size:
            return self.added[piece - self.size]
        # A model may have more embeddings than its tokenizer has pieces.
        text = self._library.id_to_token(piece) if piece != START else ""
        return (text or "").replace(_WORD_START, " ")

    def _cut(self, word: str) -> Iterator[int | str]:
        """Yields the id of each piece of a word, or else the character that has no piece."""
        for number, part in enumerate(word.split(_WORD_START)):
            if number:
                yield _WORD_START
            for piece in self._library.model.tokenize(part if number else _WORD_START + part):
                if piece.id not in self._special:
                    yield piece.id
                    continue
                for character in piece.value:  # Text such as `</s>` stays text.
                    found = self._library.token_to_id(character)
                    yield character if found is None else found

    @functools.cached_property
    def _added_ids(self) -> dict[str, int]:
        return {character: number for number, character in enumerate(self.added, self.size)}

    @functools.cached_property
    def _special(self) -> set[int]:
        return {START, END, _UNKNOWN, *self._library.get_added_tokens_decoder()}

    @property
    def _library(self) -> Any:
        return read_tokenizer(self.path)


@functools.lru_cache(4)
def read_tokenizer(path: Path) -> Any:
    """Reads a `tokenizer.json` with the library `tokenizers`."""
    import tokenizers

    if not path.is_file():
        raise InputError(
            f"{path.parent} has no tokenizer.json. Load the tokenizer with transformers, and save "
            "it there with save_pretrained."
        )
    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises no narrower class.
        raise InputError(f"{path} is damaged: {error}.") from error
