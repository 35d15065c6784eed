"""Only what the reader sees is the sender's prose."""

import random

import pytest

from spamwatch.mail.html import read_html
from spamwatch.mail.message import parse
from spamwatch.mail.parts import MAX_MARKS
from spamwatch.mail.tokens import spell_out


def page(markup):
    return parse(f"Content-Type: text/html; charset=utf-8\n\n{markup}".encode())


def styled(style):
    return f"<div style='{style}'>one <b>two</b></div>"


def ruled(sheet):
    return f"<style>{sheet}</style><div id=i><p class='j k'>one <b>two</b></p></div>"


STYLES = """display : NONE !important; display: block | visibility:hidden | opacity: 0% | font-size:1px | font-size:0
| max-height:0;overflow:hidden | color:transparent | display:/**/block;display:none | content:";";display:none"""


@pytest.mark.parametrize(
    "hidden",
    [
        *map(styled, STYLES.split("|")),
        "<p hidden>one two</p>",
        "<template><p>one two</template>",
        "<div hidden><div>one</div></b></p><table><tr><td>two</table></div>",
        "<div title='>' STYLE=display:none>one two</div>",
        ruled(".k { display: none }"),
        ruled("a:hover, #i { opacity: 0 }"),
        ruled("<!-- @import 'x}'; /* } */ @media print { a { color: red } } .k { font-size: 0"),
    ],
)
def test_hidden_text_is_counted_and_not_read(hidden):
    message = page(f"seen {hidden} too")
    assert (message.text.split(), message.contents.hidden_words) == (["seen", "too"], 2)
    assert "hides 1 to 7 words from the reader" in spell_out(message).values()


@pytest.mark.parametrize(
    "shown",
    [
        *map(styled, ["color:#fff", "height:0", "opacity:0.5", "opacity:;", "font-size:0;font:12px a", "left:-999px"]),
        *map(styled, ["font:700 14px/0 Arial", "mso-font-size:0", "font-family:'display:none'", "overflow:hidden"]),
        f"<div style='font-size:0'>{styled('font-size:14px')}</div>",
        f"<div style='visibility:hidden'>{styled('visibility:visible')}</div>",
        f"<html hidden><body style='display:none'>{styled('')}",
        "<p hidden><p>one two",
        "<p><span hidden><div>one two",
        "<table><tr><td><div hidden><td>one two",
        "<table><tr><td><div hidden></td></table>one two",
        "<table hidden>one two",
        "<img hidden>one two",
        "<p aria-hidden=true class=hidden>one two",
        "<title>a</title><script>if (a<b) c('</p>')</script><!-- <p hidden> -->o<b></b>n&#x65;<br>two",
        ruled("@media (max-width: 600px) { .k { display: none } } @media print { .j { display: none } }"),
        ruled("p:hover { opacity: 0 } .k::before { font-size: 0 } b .k { display: none }"),
        ruled(".k { display: none } @media (max-width: 600px) { .k { display: block } }"),
        ruled(".k { display: none }").replace("<style>", "<style media=print>"),
    ],
)
def test_good_layouts_hide_nothing(shown):
    message = page(shown)
    assert (message.text.split(), message.contents.hidden_words) == (["one", "two"], 0)


def several(kind, *parts):
    body = "".join(f"--b\nContent-Type: {part}\n" for part in parts)
    return parse(f"Content-Type: multipart/{kind}; boundary=b\n\n{body}--b--\n".encode())


PLAIN, HTML = "text/plain\n\nplain", "text/html\n\n<b>rich</b>"


@pytest.mark.parametrize(
    ("message", "prose"),
    [
        (several("alternative", PLAIN, HTML), ["rich"]),
        (several("alternative", HTML, PLAIN, "text/calendar\n\ndate"), ["rich"]),
        (several("alternative", PLAIN, "text/html\n"), ["plain"]),
        (several("mixed", HTML, "text/plain; name=a.txt\n\nfiller"), ["rich"]),
        (several("mixed", PLAIN, "message/rfc822\n\nSubject: other\n\nquoted"), ["plain"]),
    ],
)
def test_which_parts_are_the_senders_words(message, prose):
    assert message.contents.prose == prose


def test_an_attached_message_is_shown_but_gives_no_tokens():
    message = several("mixed", PLAIN, "message/rfc822\n\nSubject: other\n\nquoted http://link.example")
    assert "quoted" in message.text
    assert not [token for token in spell_out(message).values() if "quoted" in token or "link" in token]


@pytest.mark.parametrize("mark", ["<b>", "&amp;"])
def test_a_page_is_cut_short_after_so_many_tags_and_entities(mark):
    message = page(f"first {mark * MAX_MARKS} last {mark} more")
    assert (message.contents.limit, message.text.replace("&", "").split()) == ("too many HTML tags", ["first", "last"])


@pytest.mark.parametrize("seed", range(3))
def test_no_word_is_lost_or_made_up_whatever_the_tags(seed):
    chance = random.Random(seed)
    tags = ["div", "p", "b", "td", "table", "span", "template", "br"]
    attributes = ["", " hidden", " style='font-size:0'", " class=k", " title='<p>'"]
    for _ in range(300):
        markup = "<style>.k{display:none}</style>" + "".join(
            f"<{chance.choice(['', '', '/'])}{chance.choice(tags)}{chance.choice(attributes)}> w{number} "
            for number in range(12)
        )
        read = read_html(markup, 99)
        assert sorted((read.text + read.hidden).split()) == sorted(f"w{number}" for number in range(12))


def test_a_number_that_is_too_long_for_python_is_no_fault():
    assert page(f"one &#{'1' * 5000}; two").text.endswith("two")
