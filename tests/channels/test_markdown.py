"""The parse, the split and the writer that all platforms share."""

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from channels.markdown import label, parse
from channels.markdown_split import Limit, split, utf16_length
from channels.markdown_write import Dialect, Plain, WordMarkup
from crewgate.message import Mention
from tests.channels.documents import FAMILY, FLAG, documents, words

ANN = [Mention("@Ann", "501")]
MARKDOWN = Dialect()


def messages(text, most, *more, **options):
    size = Limit(most + 2, lambda block: utf16_length(MARKDOWN.block(block)) + 2)
    return [MARKDOWN.write(each) for each in split(parse(text, ANN), size, *more, **options)]


@settings(max_examples=60)
@given(documents(longest_run=20))
def test_any_markdown_fits_and_loses_no_word(text):
    written = messages(text, 300, Limit(1, lambda block: block.kind == "table"), head=label("PM"))
    assert all(utf16_length(each) <= 300 and each.startswith("**PM**\n") for each in written)
    assert words(" ".join(written)) == words(text)


@pytest.mark.parametrize(
    "text",
    [
        "42.",
        "***",
        "<b>x</b> <!-- y -->",
        "[note]: https://example.com",
        "[Bob](tg://user?id=502) [x](javascript:alert(1))",
        "https://example.com/__init__.py",
        "~/a and ~b~, <ann@example.com> [Ann](mailto:ann@example.com)",
        "2 * 3 * 4 and snake_case_name",
        "2*3*4, x**2 + y**2 and (a+b)*(c+d)*e",
        "src/**/*.py and tests/*/*.md",
        "__init__.py calls __main__",
        r"C:\Users\me\.ssh\_old\*.txt",
        "<div> a_b@c.com $5 and $6",
    ],
)
def test_what_markdown_would_swallow_or_obey_stays_as_written(text):
    assert Plain().write(parse(text)).strip() == text


def test_formatting_survives_being_written_again():
    text = (
        "## Plan\n\n**bold *both*** ~~gone~~ `a*b` [site](https://example.com)\n\n"
        "1. one\n   - inner\n2. two\n\n> quoted\n> twice\n\n"
        "| a | b |\n| --- | --- |\n| 1 | 2 |\n\n````md\n```\n````"
    )
    assert MARKDOWN.write(parse(text)) == text


@pytest.mark.parametrize(
    ("text", "styled"),
    [
        ("**注意：**别删", [("注意：", "bold")]),
        ("和**“引号”**的**注意：**这", [("“引号”", "bold"), ("注意：", "bold")]),
        (
            "用Python**很好。**~~删除。~~了*斜：*体",
            [("很好。", "bold"), ("删除。", "strike"), ("斜：", "italic")],
        ),
        ("**运行`ls`**即可", [("运行", "bold"), ("ls", "bold", "code")]),
        ("**Note:**<br>", [("Note:", "bold")]),
        ("**A**pple, **a**/**b**", [("A", "bold"), ("a", "bold"), ("b", "bold")]),
    ],
)
def test_emphasis_needs_no_space_beside_it(text, styled):
    assert [(s.text, *sorted(s.styles)) for s in parse(text)[0].spans if s.styles] == styled


def test_slacks_and_whatsapps_marks_are_set_off_from_the_words_beside_them():
    written = WordMarkup().write(parse("这是**粗体**，和`码` **A**pple (**b**)"))
    assert written == "这是 *粗体* ，和 `码` *A*\u200bpple (*b*)"


def test_a_list_of_ones_is_counted_and_other_numbers_are_kept():
    assert (
        Plain().write(parse("1. a\n   - x\n1. b\n1. c\n7. d")) == "1. a\n   • x\n2. b\n3. c\n7. d"
    )


def test_a_rows_surplus_cells_are_kept():
    (table,) = parse("| a | b |\n|-|-|\n| 1 | `x | y` |")
    assert table.rows[1][1][0].text == "x | y"


def test_only_the_gateways_labels_become_mentions_and_not_in_code():
    text = "@Ann, **@Ann**好 `@Ann` @Anna me@Ann.org @Bob [@Ann](https://a.example)\n```\n@Ann\n```"
    found = [(s.text, s.mention) for block in parse(text, ANN) for s in block.spans if s.mention]
    assert found == [("@Ann", "501")] * 2


def test_a_cut_falls_between_blocks_where_it_can():
    assert messages("a" * 30 + "\n\n" + "b " * 15, 50) == ["a" * 30, ("b " * 15).strip()]


def test_a_long_code_block_is_reopened_and_keeps_its_lines():
    lines = [f"    print({number})" for number in range(100)]
    parts = messages("```python\n" + "\n".join(lines) + "\n```", 300)
    fences = [token for part in parts for token in MarkdownIt().parse(part)]
    assert len(fences) == len(parts) > 1
    assert {fence.info for fence in fences} == {"python"}
    assert "".join(fence.content for fence in fences).splitlines() == lines


def test_a_long_table_repeats_its_header():
    rows = [f"| {number} | x |" for number in range(100)]
    parts = messages("| n | v |\n|-|-|\n" + "\n".join(rows), 200)
    assert all(part.startswith("| n | v |\n| --- | --- |\n") for part in parts)
    assert [row for part in parts for row in part.splitlines()[2:]] == rows


@pytest.mark.parametrize("emoji", [FAMILY, FLAG, "👍🏽", "1️⃣", "e\u0301"])
def test_no_emoji_is_cut(emoji):
    parts = messages(emoji * 200, 101)
    assert "".join(parts) == emoji * 200
    assert {part.replace(emoji, "") for part in parts} == {""}


@pytest.mark.parametrize("unit", ["word ", "- item\n", "**a** b ", "| 1 | 2 |\n"])
def test_the_work_of_splitting_grows_with_the_text_not_its_square(unit):
    def measured(times):
        sizes = []

        def size(block):
            sizes.append(len(MARKDOWN.block(block)))
            return sizes[-1]

        split(parse("| a | b |\n|-|-|\n" * unit.startswith("|") + unit * times), Limit(200, size))
        return sum(sizes)

    assert measured(800) < 5 * measured(200)
