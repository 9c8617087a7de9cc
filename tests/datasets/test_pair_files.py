"""Users' files of commands and targets, however they were saved."""

import csv
import gzip
import io
import json
import unicodedata

import pyarrow.parquet
import pytest
from helpers import job_of, tiny_meta
from hypothesis import given, settings
from hypothesis import strategies as st

import compjax
from compjax import InputError
from compjax.datasets import files
from compjax.datasets.named import download, scan_splits
from compjax.datasets.text import pair_files, pairs
from compjax.meta.audit import audit
from compjax.meta.data import loading

PAIRS = [(("café", "x"), ("É", "É")), (("b",), ("B",)), (("b",), ("B",))]
SCAN = "IN: café x OUT: É É\nIN: b OUT: B\nIN: b OUT: B\n"
TSV = "café x\tÉ É\nb\tB\nb\tB\n"
CSV = TSV.replace("\t", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pairs") / "pairs"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pair_files.read_pairs(path, **options)

    return read


SPELLINGS = {
    "scan": SCAN,
    "tab before OUT": SCAN.replace(" OUT:", "\tOUT:"),
    "spaces": SCAN.replace(" OUT:", "   OUT:").replace("\n", "  \n\n"),
    "lower case": SCAN.replace("IN:", "in:").replace("OUT:", "out:"),
    "scan with a title": "My language\n\n" + SCAN,
    "crlf, no final newline": SCAN.replace("\n", "\r\n").rstrip(),
    "old mac": TSV.replace("\n", "\r"),
    "byte-order mark": SCAN.encode("utf-8-sig"),
    "utf-16": ("Command\tTarget\n" + TSV).replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "decomposed": unicodedata.normalize("NFD", TSV),
    "gzipped": gzip.compress(TSV.encode()),
    "third column": TSV.replace("\n", "\tin_distribution\n"),
    "semicolons": "INPUT;OUTPUT\n" + TSV.replace("\t", ";") + ";\n",
    "title and header": "Pairs, second draft\n\nsource,target\n" + CSV,
    "padded title": "Pairs;;\n;;\ncommands;actions;\n" + TSV.replace("\t", ";"),
    "sep line": "sep=;\n" + TSV.replace("\t", ";"),
    "reordered, with an index": ",target,command\n0,É É,café x\n1,B,b\n2,B,b\n",
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "quoted": '"café x", "É É"\n"b","B"\n"b","B"\n',
    "quoted tab": '"café\tx"\t"É É"\nb\tB\nb\t"B"\n',
    "joined files": "input\toutput\n" + TSV.replace("B\nb", "B\ninput\toutput\nb"),
    "three bars": TSV.replace("\t", " ||| "),
    "all quoted": '"café x"\t"É É"\n"b"\t"B"\n"b"\t"B"\n',
    "question and query": "question,query\n" + CSV,
    "json array": json.dumps([{"input": c, "output": t} for c, t in PAIRS], indent=1),
    "json pairs": json.dumps([[" ".join(c), " ".join(t)] for c, t in PAIRS]),
    "nested": "".join(json.dumps({"pair": {"src": c, "tgt": t}}) + "\n" for c, t in PAIRS),
    "episode": f"*SUPPORT*\n{SCAN}\n*QUERY*\nIN: x OUT: X\n*GRAMMAR*\nb -> B\n",
    "json lines": "".join(
        json.dumps({"id": 1, "Output": t, "Input": " ".join(c)}) + "\n" for c, t in PAIRS
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(read, spelling):
    assert read(SPELLINGS[spelling]) == PAIRS


def test_a_first_row_is_data_unless_it_names_columns_or_a_flag_says_so(read):
    assert read("left\tright\na\tA\n")[0] == (("left",), ("right",))
    with pytest.raises(InputError, match="--header or --no-header"):
        read("left\tright\n" + lines("{}\t{}"))
    assert len(read("left\tright\n" + lines("{}\t{}"), known={"left"})) == 5
    assert len(read("left\tRIGHT\n" + lines("{}\t{}"))) == 5
    assert read("left\tright\n" + TSV, header=True) == PAIRS
    assert read("in\tout\n" + TSV, header=False) == [(("in",), ("out",)), *PAIRS]


def test_the_log_names_the_line_of_the_header(read, caplog):
    with caplog.at_level("INFO", "compjax.datasets.text.pair_tables"):
        read(SPELLINGS["padded title"])
    assert "Line 3 is taken as a header: commands | actions" in caplog.text


ROWS = [("mib", "TEAL"), ("sov", "PLUM"), ("mib tra", "TEAL TEAL"), ("sov tra", "PLUM PLUM")]
SPLIT_ROWS = [tuple(tuple(side.split()) for side in row) for row in ROWS]


def lines(form):
    return "".join(form.format(*row, n=n) + "\n" for n, row in enumerate(ROWS))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("ID,NL,MR\n" + lines("{n},{},{}"), ["NL", "MR"]),
        ("ID,NL,MR\n" + lines("{n},{},{}"), [2, 3]),
        (lines("{n},{},{}"), [2, 3]),
        (lines("step\t{}\t{}"), ["2", "3", "1"]),
        (lines("ex{n}\t{1}\t{0}"), [3, 2]),
        (lines('{{"t": {{"xa": "{}", "xb": "{}"}}}}'), ["t.xa", "t.xb"]),
    ],
)
def test_ambiguous_columns_are_asked_for(read, content, columns):
    with pytest.raises(InputError, match="Pass --columns"):
        read(content)
    assert read(content, columns=columns) == SPLIT_ROWS
    with pytest.raises(InputError, match="no column 'nope'"):
        read(content, columns=["nope", "1"])


def test_parquet_and_parallel_files(tmp_path):
    commands, targets = zip(*ROWS, strict=True)
    table = pyarrow.table({"id": range(4), "output": targets, "input": commands})
    pyarrow.parquet.write_table(table, tmp_path / "pairs")
    assert pair_files.read_pairs(tmp_path / "pairs") == SPLIT_ROWS
    both = tmp_path / "a.src", tmp_path / "a.tgt"
    both[0].write_text("\n".join(commands))
    both[1].write_text("\r\n".join(targets) + "\n\n")
    assert pair_files.read_pairs(both) == SPLIT_ROWS
    both[1].write_text("\n".join(targets[1:]))
    with pytest.raises(InputError, match="have 4 and 3"):
        pair_files.read_pairs(both)


@pytest.mark.parametrize("form", ["", "--json"])
def test_our_own_episodes_load(cli, tmp_path, form):
    (path := tmp_path / "episodes").write_text(
        cli(f"episodes --episodes 2 --query-size 3 {form}")[1]
    )
    corpus = compjax.datasets.read_corpus(path, path)
    assert (corpus.train.size, corpus.test.size) == (40, 6)


def test_quotes_that_no_program_put_there_are_kept(read):
    assert read('a\tA\nb\tB\n"a b"\t"A?""B."\n')[2] == (('"a', 'b"'), ('"A?""B."',))


def test_punctuation_is_a_word_in_plain_tsv(read):
    assert read('say " a "\tf ( a , b ) ; g\n" b\t"\n') == [
        (("say", '"', "a", '"'), tuple("f(a,b);g")),
        (('"', "b"), ('"',)),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "pairs is empty"),
        (" \n\n", "pairs is empty"),
        ("command,target\n", "pairs is empty"),
        (SCAN + "\nIN: a\n", "pairs, line 5: there is no target"),
        ("IN: a\n" + SCAN, "line 1: there is no target"),
        (SCAN + "IN: a OUT:\n", "line 4: there is no target"),
        (SCAN + "IN: a OUT: A IN: b OUT: B\n", "line 4: expected IN"),
        ("a\n" + TSV, "line 1: there is no target"),
        (TSV + "a\t\n", "line 4: there is no target"),
        (TSV + "\tA\n", "line 4: there is no command"),
        ("a A\nb B\n", "no separator was found"),
        ("a b , c\nd , e , f\ng\nh , i\n", "give both, as --train SOURCE TARGET"),
        (TSV + "a\t\n\tA\n", "line 4: there is no target; line 5: there is no command"),
        (CSV + "a , b,A\n", "line 4: this line has 3 cells"),
        (CSV + "x\tb,A\na , b,A\n", "line 5: this line has 3 cells"),
        (CSV + '"a,A\nb,B\n', "line 4: this line cannot be split"),
        ("a;f ( x , y )\nb;g ( x , y )\n", "commas and semicolons both"),
        ('{"command": "a"}\n', "line 1: there is no target"),
        ('{"command": "a", "target": "A"}\n{"command": \n', "line 2: this is not a JSON"),
        ('[\n{"command": "a", "target": "A"},\n]', "line [23]: this is not JSON"),
        (b"PAR1 and no more", "damaged or cut-off Parquet"),
        (b"PK\x03\x04\0\0", "not text"),
        (gzip.compress(TSV.encode(), mtime=0)[:-9], "cut-off gzip"),
        ("a " * 2001 + "\tA\n", "line 1: the command is past the limit of 2,000"),
    ],
)
def test_a_bad_file_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(gzip.compress(b"a\tA\n" * 2**19))
    with pytest.raises(InputError, match="vocabulary of the targets"):
        pairs.check_size([(("a",), (str(n),)) for n in range(100_001)], "file")
    with pytest.raises(InputError, match="each padded to the longest"):
        pairs.check_size([(("a",), ("A",))] * 25_000 + [(("a",) * 2_000, ("A",))], "file")


LETTERS = st.characters(categories=["Lu", "Ll", "Lo", "Nd", "So"]) | st.sampled_from(",;\"'()")
WORDS = st.text(LETTERS, min_size=1, max_size=4).map(files.normalize_unicode)
SENTENCES = st.lists(WORDS, min_size=1, max_size=3).map(tuple)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=5),
    st.sampled_from(["scan", "json", "\t", ",", ";"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_words_in_any_script_survive_any_format(read, written, form, encoding, end):
    rows, file = [tuple(map(" ".join, pair)) for pair in written], io.StringIO()
    if form == "scan":
        file.writelines(f"IN: {a} OUT: {b}{end}" for a, b in rows)
    elif form == "json":
        file.writelines(json.dumps({"command": a, "target": b}) + end for a, b in rows)
    else:
        csv.writer(file, delimiter=form, lineterminator=end).writerows([("src", "tgt"), *rows])
    assert read(file.getvalue().encode(encoding)) == written


PIECES = [
    "IN:",
    "OUT:",
    " ",
    "\t",
    "\n",
    "\r",
    ",",
    ";",
    '"',
    "a",
    "{",
    '{"in":',
    '"out":',
    "}",
    "[",
    "input",
    "\xa0",
]


@settings(max_examples=400)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=20).map("".join),
    st.none() | st.booleans(),
)
def test_any_bytes_give_pairs_or_a_message(read, content, header):
    try:
        found = read(content, header=header)
    except InputError as error:
        assert "pairs" in str(error)
    else:
        assert found and all(command and target for command, target in found)


def config_from_files(tmp_path, train, test, **settings):
    (tmp_path / "train").write_text(train, "utf-8")
    (tmp_path / "test").write_text(test, "utf-8")
    return tiny_meta(train=tmp_path / "train", test=tmp_path / "test", **settings)


def test_scan_from_files_in_any_order_is_the_named_split(tmp_path):
    halves = (
        "".join(f"{' '.join(c)}\t{' '.join(t)}\n" for c, t in reversed(half))
        for half in scan_splits.load("addprim_jump")
    )
    ours, named = (
        loading.load(config) for config in (config_from_files(tmp_path, *halves), tiny_meta())
    )
    assert (ours.checksums, ours.manifest) == (named.checksums, named.manifest)


def test_what_the_test_shares_with_training_is_counted(tmp_path):
    config = config_from_files(
        tmp_path, TSV + "x\tX\n", "b\tB\nb\tB\nnew b\tNEW B\n", command_words=["cafe\u0301", "b"]
    )
    found = audit(config)
    assert (found["unseen_test_words"], found["test_pairs_in_training"]) == (2, 2)
    assert any("(NEW, new)" in note for note in found["notes"])
    assert config.paper == {}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command_words": "verbs"}, "there are no verbs"),
        ({"command_words": "aa", "target_words": "BB"}, "'aa'.*'BB'"),
        ({"command_words": "a bb"}, "Did you mean 'b'"),
        ({"command_words": "aa", "test_support": "primitives"}, "'aa'.*no one-word command"),
    ],
)
def test_a_language_that_lacks_what_is_asked_for(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        compjax.run(config_from_files(tmp_path, "a b\tA B\n", "b a\tB A\n", **settings))


def test_cogs_fits():
    train, test = (download.provided(f"cogs/{name}.tsv.gz") for name in ("train", "gen_structural"))
    if not train:
        pytest.skip("COMPJAX_DATA_DIR holds no cogs")
    settings = {"command_words": "cat dog", "target_words": "cat dog"}
    experiment = job_of(compjax.meta_config(train=train, test=test, **settings)).experiment
    assert (experiment.pool.examples.size, experiment.test.size) == (24_155, 3_000)
    assert experiment.limit > 400
