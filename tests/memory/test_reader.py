"""Guides in the formats that people save them in, and files that are not guides."""

import io
import itertools
import re
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import EXAMPLE, LINES, codes, random_lines

from rps_core.errors import BadInput
from rps_live.rows import Table
from rps_simulator.parser import guide_file
from rps_simulator.parser.guide_file import read

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def load(data):
    return bytes(read(io.BytesIO(data.encode() if isinstance(data, str) else data), "g.txt").codes)


def refusal(data):
    with pytest.raises(BadInput) as error:
        load(data)
    return str(error.value)


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(guide_file, "SIZE_LIMIT", 2**20)


class Endless:
    def __init__(self, unit):
        self._unit, self.size = unit, 0

    def read(self, size):
        self.size += size
        return (self._unit * size)[:size]


FORMS = {
    "clean": "A Y\nB X\nC Z\n",
    "no final newline": "A Y\nB X\nC Z",
    "CRLF": "A Y\r\nB X\r\nC Z\r\n",
    "CR": "A Y\rB X\rC Z\r",
    "mixed line ends": "A Y\r\nB X\rC Z\n",
    "BOM": "\ufeffA Y\nB X\n\ufeffC Z\n",
    "UTF-16": "A Y\r\nB X\r\nC Z\r\n".encode("utf-16"),
    "UTF-16 big-endian": "\ufeffA Y\nB X\nC Z".encode("utf-16-be"),
    "UTF-16 without BOM": "A Y\nB X\nC Z".encode("utf-16-le"),
    "code page": "Gegenüber;Rückschlag\nA;Y\nB\xa0X\nC;Z\n".encode("cp1252"),
    "separators": "A\tY\nB,X\nC ; Z\n",
    "no separator": "AY\nBX\nCZ\n",
    "odd spaces": "  A   Y \n\tB\xa0X\u200b\nC\u3000Z\n",
    "quotes": '"A","Y"\n\'B\' \'X\'\n"C Z"\n',
    "lower case": "a y\nbx\nC z\n",
    "blank rows": '\n\nA Y\n,,\n"";""\nB X\n \nC Z\n\n',
    "comments": "# Please log in first\nA Y # a win\n  # B Y\nB X\nC Z\n",
    "empty columns": ",A,Y,,\n,B,X,,\n,C,Z,,\n",
    "title and header": "A strategy guide\n================\nDay 2\n\nopponent,me\nA,Y\nB,X\nC,Z\n",
    "pandas": ",0,1\n0,A,Y\n1,B,X\n2,C,Z\n",
    "R": '"","V1","V2"\n"1","A","Y"\n"2","B","X"\n"3","C","Z"\n',
    "Excel hint": "sep=;\nA;Y\nB;X\nC;Z\n",
    "numbered list": "1. A Y\n2. B X\n3. CZ\n",
    "Windows no-break spaces": b"\xa0\n\xa0A\xa0Y\nB X\xa0\nC\xa0\xa0Z\n",
    "UTF-32": "A Y\nB X\nC Z\n".encode("utf-32"),
    "byline": "Guide by Zac\nPlayed by,Me # such as A Y\nA Y\nB X\nC Z\n",
    "string on its own lines": 'guide = """\nA Y\nB X\nC Z\n"""\n',
    "fence": "```\nA Y\nB X\nC Z\n```",
    "fence in prose": "My guide:\n\n~~~csv\nA,Y\nB,X\nC,Z\n~~~\n\nGood luck!\n",
    "swapped": "me,them\nY,A\nx b\nZC\n",
    "further columns": "them,me,one,two\nA,Y,8,4\nB,X,1,1\nC,Z,6,7\n",
    "words in further columns": "1;Y;A;win;W\n2;X;B;loss;L\n3;Z;C;draw;D\n",
    "a total beside the first row": "A,Y,,15\nB,X,,\nC,Z,,\n",
    "DOS end mark": "A Y\r\nB X\r\nC Z\r\n\x1a",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(form):
    assert load(FORMS[form]) == codes(EXAMPLE)


def test_each_skipped_line_gets_a_note(caplog):
    load("Zoë's guide\n\n,them,me\n0,A,Y\n".encode("cp1252"))
    assert caplog.messages == [
        "g.txt: line 1: skipped 'Zo\ufffd's guide' as a title or header",
        "g.txt: line 3: skipped ',them,me' as a title or header",
        "g.txt: took the leading numbers for row numbers, and skipped them",
    ]


def test_notes_can_go_to_a_callback_instead_of_the_log(caplog):
    notes = []
    read(io.BytesIO(b"```text\nY,A,8\n```\nGood luck\n"), "100%.md", notes.append)
    assert notes == [
        "100%.md: line 1: skipped '```text' as a Markdown fence",
        "100%.md: line 3: skipped '```' as a Markdown fence",
        "100%.md: line 4: skipped 'Good luck' as text below the guide",
        "100%.md: the columns are swapped on every row: took A, B and C for the opponent's shapes",
        "100%.md: skipped the further columns, which hold no round's letters",
    ]
    assert not caplog.messages


@pytest.mark.parametrize("held", ["A Y", "a,y", "AY", "by", "Y A", '"A", "Y"', "A Y,8"])
@pytest.mark.parametrize(
    "line",
    [
        'guide = """{}',
        "guide = `{}",
        'const input = "{}',
        'r#"{}',
        'let guide = r##"{}',
        "data: {}",
        "<pre>{}",
        "```{}",
        "Day 2{}",
        "A strategy guide {}",
        "first ({}) of three",
    ],
)
def test_a_line_that_holds_a_round_is_never_skipped(line, held):
    line = line.format(held)
    assert refusal(f'{line}\nB X\nC Z"""').startswith(f"g.txt: line 1: found '{line}'")
    assert refusal(f"```\nB X\n```\n{line}\n").startswith(f"g.txt: line 4: found '{line}'")


@pytest.mark.parametrize("garbled", [b"\xc0 Y", b"\xc0\xa0\xd5", b"\xc0\xd5", b"A\xe9Y", b"A \x85"])
def test_a_garbled_letter_never_drops_a_round(garbled):
    assert "line 1: found" in refusal(garbled + b"\nB X\n")
    assert "line 2: found" in refusal(b"B X\n" + garbled)


@pytest.mark.parametrize("first", [True, False], ids=["line 1", "line 2"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A W", "column 2 must be X, Y or Z"),
        ("AW", "column 2 must be X, Y or Z"),
        ("A rock", "column 2 must be X, Y or Z"),
        ("A YY", "column 2 must be X, Y or Z"),
        ("a,b", "column 2 must be X, Y or Z"),
        ("0,A,W", "column 2 must be X, Y or Z"),
        ("D X", "column 1 must be A, B or C"),
        ("AA X", "column 2 must be X, Y or Z"),
        ("\u0410 X", "column 1 must be A, B or C, not '\\u0410'"),
        ("B", "column 2 is missing"),
        ("Y", "column 1 is missing"),
        ("Y A", "the columns are swapped"),
        ("A Y 8", "a third column"),
        ("A,Y,a fine round", "a third column"),
        ("A Y Q", "a third column"),
        ("A Y X", "a third column"),
        ("opponent,meA,Y", "expected A, B or C, then X, Y or Z"),
        ("A Y B X C Z", "a third column"),
        ("A-Y", "expected A, B or C, then X, Y or Z"),
        ("AYY", "expected A, B or C, then X, Y or Z"),
        ("Q W", "expected A, B or C, then X, Y or Z"),
    ],
)
def test_a_mistyped_round_is_an_error_and_never_a_header(line, cause, first):
    text = f"{line}\nC Z\n" if first else f"C Z\n{line}\nC Z\n"
    assert refusal(text).startswith(f"g.txt: line {1 if first else 2}: found '{line}': {cause}")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("", "no rounds"),
        ("\n# nothing\n,,\n", "no rounds"),
        ("opponent,me\n", "no rounds: line 1: found 'opponent,me'"),
        ("Dear diary, it rained.\n" * 50, "no rounds: line 1"),
        ("A Y\nB X\nC", "line 3: found 'C': the last line is cut off"),
        ("A Y\nB\nC Z", "line 2: found 'B': column 2 is missing"),
        ("A Y\nopponent,me\nB X\n", "line 2: found 'opponent,me'"),
        ("A Y\n\x1b[2J\x07\n", "line 2: found '\\x1b[2J\\x07'"),
        ("A,Y,8\nB,X,Z\n", "line 2: found 'B,X,Z': a third column"),
        ("A,Y,8,4BX\n", "line 1: found 'A,Y,8,4BX': a third column"),
        ("By Ann\nA,Y,8\n", "line 1: found 'By Ann'"),
        ("Y A\nX B\nC Z\n", "line 1: found 'Y A': the columns are swapped, unlike in line 3"),
        ("A Y\n" * 2**15 + "Y A\n" * 2**15, "line 32769: found 'Y A': the columns are swapped"),
        ("```\nA Y\n```\nMine:\n```\nB X\n```\n", "line 6: found 'B X': a round after the end"),
        ("```\nA Y\n```\n" + "A Y\n" * 2**15, "and 32,763 more bad lines"),
        ("1000\n2000\n\n3000\n" * 9, "it holds numbers"),
        ("<!DOCTYPE html>\n<html><body>\nA Y\n", "web page"),
        ("Inputs are personal. Please log in.\n", "login"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "binary"),
        ("A Y\nB X" + " " * 5000 + "\n", "line 2: found 'B X"),
        ("A Y\n" * 40_000 + "\n" * 140_000 + "A,Y\n" * 40_000 + "B\n", "line 220001: found 'B'"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_the_error_names_the_cause(data, words):
    assert words in refusal(data)


def test_many_bad_lines_show_the_first_few_and_count_the_rest():
    lines = refusal("A W\n" * 2500).splitlines()
    assert len(lines) == 6
    assert lines[-1] == "g.txt: and 2,495 more bad lines"


@pytest.mark.parametrize("unit", [b"A Y\n", b"\n", b"A", b"y\n", b"\0"])
def test_endless_input_is_refused_before_any_of_it_is_parsed(small_limits, monkeypatch, unit):
    monkeypatch.delattr(guide_file.GuideParser, "add")
    stream = Endless(unit)
    with pytest.raises(BadInput, match="larger than the limit of 1 MiB"):
        read(stream, "stdin")
    assert stream.size == 2**20 + 1


def test_parsing_stops_in_a_line_that_is_too_long_or_after_too_many_bad_lines():
    [line] = refusal("A Y\n" + "A" * 2**20 + "\nB W\n").splitlines()
    assert "line 2" in line
    assert "longer than the limit of 4,096 characters" in line
    assert re.search(r"and at least 1\d\d,\d\d\d more bad lines$", refusal("y\n" * 2**19))


def test_a_line_of_the_greatest_length_may_start_at_the_end_of_a_block():
    before = ["A Y"] * (guide_file.BLOCK // 4)
    assert load("\n".join([*before, "B X".ljust(4096), "C Z"])) == codes([*before, "B X", "C Z"])


def test_a_terminal_is_not_read_again_after_its_end():
    typed = Mock(read=Mock(side_effect=[b"A Y\n"]))
    assert read(typed, "stdin").codes == codes(["A Y"])


@pytest.mark.parametrize("rounds", [2**14, 2**14 + 1, 2**18])
def test_guides_from_the_size_of_a_block_up_to_the_limit(small_limits, rounds):
    lines = random_lines(rounds)
    assert load("\n".join(lines) + "\n") == codes(lines)


def test_one_byte_over_the_limit(small_limits):
    assert refusal("A Y\n" * 2**18 + "\n") == "g.txt: larger than the limit of 1 MiB"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_that_straddle_blocks(encoding, end):
    lines = random_lines(70_000)
    assert load(end.join(lines).encode(encoding)) == codes(lines)


@pytest.mark.parametrize("layout", ["{}{}", "{},{}", " '{}'\xa0'{}' # by Zac", "7;{};{};;"])
def test_lines_of_one_layout_with_one_mistake_or_none(layout):
    lines = random_lines(50_000)
    rows = [layout.format(line[0].lower(), line[2]) + "\n" for line in lines]
    assert load("".join(rows)) == codes(lines)
    rows[40_000] = layout.format("X", "A") + "\n"
    assert "line 40001" in refusal("".join(rows))


@pytest.mark.parametrize("layout", ["{1} {0}", "{0},{1},8,draw", "{1};{0};back"])
def test_long_tables_with_swapped_or_further_columns(layout):
    lines = random_lines(50_000)
    assert load("".join(layout.format(*line.split()) + "\n" for line in lines)) == codes(lines)


@st.composite
def saved_guides(draw):
    lines = draw(st.lists(st.sampled_from(LINES), min_size=1, max_size=20))
    pick = lambda *choices: draw(st.sampled_from(choices))  # noqa: E731
    rows = draw(st.lists(st.sampled_from(["Día 2", "opponent;me", ",0,1", "---"]), max_size=3))
    numbers = itertools.count() if draw(st.booleans()) else None
    for line in lines:
        quote, between = pick("", "", '"', "'"), pick(" ", "   ", "\t", ",", ";", ", ", "\xa0", "")
        cells = [quote + pick(letter, letter.lower()) + quote for letter in line.split()]
        number = f"{next(numbers)}{between or ','}" if numbers else ""
        rows.append(
            pick("", "  ", "\t") + number + between.join(cells) + pick("", " ", ",,", " # B X")
        )
        rows += pick([], [], [""], [",,"], ["# A Y"])
    text = "".join(row + pick("\n", "\r\n", "\r") for row in rows)
    text = text.rstrip("\r\n") if draw(st.booleans()) else text
    return lines, text.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))


@seeded
@given(saved_guides())
def test_any_mix_of_forms_reads_back_the_same(saved):
    lines, data = saved
    assert load(data) == codes(lines)


PIECES = [
    b"A",
    b"Y",
    b"c",
    b" ",
    b"\n",
    b"\r",
    b",",
    b"#",
    b"1",
    b"\0",
    b"\x1b",
    b"\xff\xfe",
    b"\xc3",
    b"\x81",
]


@seeded
@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(b"".join))
def test_any_bytes_give_a_guide_or_a_clear_error(data):
    try:
        outcome = load(data)
    except BadInput as error:
        outcome = str(error).split("\n")
    if isinstance(outcome, bytes):
        assert outcome.isdigit()
    else:
        assert all(line.startswith("g.txt: ") and line.isprintable() for line in outcome)


def rounds_csv(lines, with_run=True):
    """The lines that `rps rounds` prints, or without the run those of `rps score --rounds`."""
    blocks = Table(False, with_run).blocks("r0123456789ab", len(lines), codes(lines))
    return "".join(blocks).splitlines()


RESAVED = {
    "as written": lambda row: row,
    "semicolons": lambda row: row.replace(",", ";"),
    "tabs": lambda row: row.replace(",", "\t"),
    "quotes": lambda row: '"' + row.replace(",", '","') + '"',
    "spaces and capitals": lambda row: row.replace(",", " , ").upper(),
    "empty rows and columns": lambda row: f",{row},,\r\n,,,,",
    "columns reversed": lambda row: ",".join(reversed(row.split(","))),
    "thousands separators": lambda row: re.sub(r"\b(\d+)(\d{3})\b", r'"\1,\2"', row),
    "decimals": lambda row: re.sub(r"\b(\d+)\b", r"\1.00", row),
}


@pytest.mark.parametrize("with_run", [True, False])
@pytest.mark.parametrize("form", RESAVED)
def test_the_csv_of_rps_rounds_is_a_guide(form, with_run, caplog):
    lines = random_lines(2000)
    rows = map(RESAVED[form], rounds_csv(lines, with_run))
    assert load("\ufeff" + "\n".join(rows)) == codes(lines)
    assert caplog.messages == ["g.txt: took the opponent and advice columns up to round 2,000"]


@pytest.mark.parametrize("form", RESAVED)
def test_a_csv_that_falls_short_is_refused_after_a_spreadsheet_saved_it(form):
    rows = map(RESAVED[form], rounds_csv(random_lines(2000))[:1496])
    assert refusal("\n".join(rows)) == (
        "g.txt: it ends at round 1,495, but its guide has 2,000; "
        "to score its whole rows anyway, keep only their opponent and advice columns"
    )


@pytest.mark.parametrize("with_run", [True, False])
def test_a_csv_is_refused_wherever_it_is_cut(with_run):
    """With 12 rounds, a cut inside the first row's last number leaves round 1 of 1."""
    lines = random_lines(12)
    header, *rows = rounds_csv(lines, with_run)
    text = "\n".join([header, *rows])
    for end in range(len(text)):
        advice = "keep only their opponent and advice" if end > len(header) + 1 else "g.txt: "
        assert advice in refusal(text[:end]), end
    assert load(text) == codes(lines)


def test_a_cut_that_leaves_round_25_of_25_is_refused():
    text = "\n".join(rounds_csv(random_lines(250))[:26])
    assert "rounds may be cut off" in refusal(text.removesuffix("0") + "\n")


def test_the_csv_of_one_round():
    assert load("\n".join(rounds_csv(["B Z"])) + "\n") == codes(["B Z"])


def test_the_advice_for_a_csv_that_falls_short_works():
    lines = random_lines(400)
    kept = [",".join(row.split(",")[2:4]) for row in rounds_csv(lines)[:101]]
    assert load("\n".join(kept)) == codes(lines[:100])


def test_a_csv_without_the_column_rounds_is_read_as_far_as_it_goes(caplog):
    lines = random_lines(400)
    rows = [row.rpartition(",")[0] for row in rounds_csv(lines)[:101]]
    assert load("\n".join(rows)) == codes(lines[:100])
    [note] = caplog.messages
    assert "up to round 100; if the run or the file was cut short" in note


def test_the_csv_of_rps_rounds_below_a_title_and_in_a_fence():
    assert load("\n".join(["Friday", "```", *rounds_csv(EXAMPLE), "```", "Enjoy"])) == codes(
        EXAMPLE
    )


@pytest.mark.parametrize("with_run", [True, False])
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda rows: rows[:1] + rows[301:], "expected round 1, not '301'"),
        (lambda rows: rows[:5] + rows[6:], "expected round 5, not '6'"),
        (lambda rows: rows + rows[1:], "expected round 401, not '1'"),
        (lambda rows: [*rows, rows[0]], "expected round 401, not 'round'"),
        (lambda rows: [*rows[:-1], rows[-1][:30]], "the row is cut off"),
        (lambda rows: [*rows[:-1], re.sub(",[XYZ],", ",W,", rows[-1])], "expected A, B or C"),
        (lambda rows: rows[:1], "no rounds"),
        (lambda rows: [*rows, rows[-1].replace("400,", "401,", 1)], "ends at round 401, but"),
        (lambda rows: [*rows[:-1], rows[-1] + "9" * 3000], "or was changed"),
    ],
)
def test_a_csv_that_is_not_one_whole_run_is_refused(edit, words, with_run):
    [line] = refusal("\n".join(edit(rounds_csv(random_lines(400), with_run)))).splitlines()
    assert words in line


def test_a_table_from_elsewhere_may_number_its_rounds_freely():
    assert load("round,opponent,advice\n0,A,Y\n5,B,X\n2,C,Z\n") == codes(EXAMPLE)
