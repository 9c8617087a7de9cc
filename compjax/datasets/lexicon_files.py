"""Files that say which target token each command word means."""

from compjax.datasets.files import read_lines
from compjax.errors import InputError


def read_lexicon(path: str) -> list[tuple[int, str, str]]:
    """Each line's number, word and token. White space, a comma or a semicolon parts the two."""
    entries = []
    for number, line in enumerate(read_lines(path), start=1):
        cells = [cell.strip('"') for cell in line.replace(",", " ").replace(";", " ").split()]
        if len(cells) == 2:
            entries.append((number, cells[0], cells[1]))
        elif cells:
            raise InputError(f"{path}, line {number}: expected a word and its token.")
    if not entries:
        raise InputError(f"{path} is empty.")
    return entries
