"""Files that could be misread give the right pairs, or a message that names the cause."""

import json

import pytest

from compjax import InputError, datasets

FORMS = [
    (lemma, tags, lemma + ending)
    for lemma in ("miko", "talu", "sefa")
    for tags, ending in [("V;PST", "d"), ("V;PRS", "s")]
]


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"file-{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tuple(map(" ".join, pair)) for pair in datasets.read_pairs(paths, **options)]

    return read


def table(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("word", ["kő", "héj", "слово", "猫"])
def test_one_stray_byte_in_utf8_is_refused_with_its_line(read, word):
    with pytest.raises(InputError, match="line 4"):
        read(f"{word} fut\tA B\n".encode() * 3 + b"h\xe9j fut\tHEJ FUT\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_usual_encodings_agree(read, encoding):
    pairs = [("héj ül", "HÉJ ÜL"), ("café “noir”", "CAFÉ")]
    assert read(table(pairs).encode(encoding)) == pairs


def test_a_carriage_return_inside_a_line_never_shifts_the_pairs(read):
    commands = "red\rfox\nblue owl\ngreen elk\ngrey cod\n"
    expected = [(x, x.upper()) for x in ("red fox", "blue owl", "green elk", "grey cod")]
    for last in ("GREY\rCOD", "GREY COD"):
        assert read(commands, f"RED FOX\nBLUE OWL\nGREEN ELK\n{last}\n") == expected
    with pytest.raises(InputError, match="line 2: there is a carriage return"):
        read("a\tA\nb\rc\tB C\n")
    assert read(table(expected).replace("\n", "\r")) == expected


@pytest.mark.parametrize(("order", "columns"), [((0, 1, 2), "1+2 3"), ((0, 2, 1), "1+3 2")])
def test_a_third_column_that_may_belong_to_the_pair_needs_columns(read, order, columns):
    content = table([row[place] for place in order] for row in FORMS)
    with pytest.raises(InputError, match=r"--columns 1\+2 3"):
        read(content)
    assert read(content, columns=columns.split()) == [(f"{a} {b}", c) for a, b, c in FORMS]


def test_named_columns_are_joined_in_tables_and_in_records(read):
    names, expected = ("lemma", "tags", "form"), [(f"{a} {b}", c) for a, b, c in FORMS]
    records = "\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in FORMS)
    for content in (table([names, *FORMS]), records):
        assert read(content, columns=["lemma+tags", "form"]) == expected


def test_one_json_object_is_named_as_such(read):
    content = json.dumps({"size": 4, "examples": {"train": [{"a": "b"}]}}, indent=4)
    with pytest.raises(InputError, match="one JSON object"):
        read(content)


@pytest.mark.parametrize("content", [b"", b"\n \n", b"\xef\xbb\xbf"])
def test_an_empty_file_is_only_said_to_be_empty(read, caplog, content):
    with pytest.raises(InputError, match=r"file-0 is empty\.$"):
        read(content)
    assert not caplog.text
