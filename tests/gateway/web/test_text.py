"""Text stays text, and pictures hold together."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.teammates.diagram import team_diagram
from gateway.web.text import markdown, money, ticks

PIECES = [
    *("<script>", "<img src=x>", '"', "' onload='", "&lt;", "\n", "\n\n", "`", "```", "**", "# "),
    *("[", "![", "](", ")", "<", ">", "javascript:x", "data:text/html,x", "https://a.test/b"),
    *("|a|b|\n|-:|:-|\n", "@P<M>", "1. ", " ", "[a]: https://a.test 'b'\n\n[a]", "- "),
]
TAGS = re.compile(
    r"p|br|em|strong|s|code|pre|a|span|[uo]l|li|blockquote|h[r1-6]|t(able|head|body|[rhd])"
)


class Strict(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert TAGS.fullmatch(tag)
        assert {name for name, _ in attributes} <= {
            "class",
            "href",
            "title",
            "target",
            "rel",
            "value",
        }
        assert (dict(attributes).get("href") or "https://").startswith("https://")


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_becomes_a_script_a_picture_or_a_style(text):
    Strict().feed(markdown(text, (("@P<M>", 1),)))
    Strict().feed(ticks(text))


def test_markdown_is_set_and_a_picture_becomes_a_link():
    html = markdown("**a** @PM @PMs ![chart](https://a.test/c.png)", (("@PM", 1),))
    assert "<strong>a</strong>" in html and html.count('class="mention') == 1
    assert '<a href="https://a.test/c.png"' in html
    html = markdown("**注意：**这 <b>\n\n|a|\n|-:|\n|`<i>`|\n\n3. x\n```\n@PM\n```", (("@PM", 1),))
    assert html.replace("\n", "") == (
        "<p><strong>注意：</strong>这 &lt;b&gt;</p><table><tr><th>a</th></tr>"
        "<tr><td><code>&lt;i&gt;</code></td></tr></table>"
        '<ol><li value="3"><p>x</p></li></ol><pre><code>@PM</code></pre>'
    )
    assert re.sub(r"\n|</?p>", "", markdown("- a\n  - b\n\n  c\n- d\n1. e\n\n> f")) == (
        "<ul><li>a<ul><li>b</li></ul>c</li><li>d</li></ul>"
        '<ol><li value="1">e</li></ol><blockquote>f</blockquote>'
    )
    assert "<td" not in markdown("|a" * 200 + "\n" + "|-" * 200 + "\nx" * 200)
    assert "&lt;b&gt;" in markdown("<b>" * 10_000)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("|key|type|meaning|\n|-|-|-|\n|a|`str | None`|optional|", "optional"),
        ("```rm -r build\nmake\n```", "rm -r build"),
        ("3. yes\n7. no", 'value="7"'),
        ("[](https://a.test)", ">https://a.test<"),
    ],
)
def test_what_a_chat_would_show_is_not_dropped(text, kept):
    assert kept in markdown(text)


def test_small_amounts_are_not_shown_as_nothing():
    shown = [money(amount, "USD") for amount in (None, 0, 0.00001, 0.0123, 0.05, 1234.5)]
    assert shown == ["–", "$0.00", "<$0.0001", "$0.0123", "$0.05", "$1,234.50"]


def test_a_team_of_any_size_fits_its_picture():
    for size in (1, 2, 3, 7, 500):
        agents = [str(number) for number in range(size)]
        picture = team_diagram(dict.fromkeys(agents, agents[:1]), "0")
        assert all(
            0 < x < picture.width and 0 < y < picture.height for x, y in picture.places.values()
        )
        assert len(picture.arrows) == min(size, 24) - 1
