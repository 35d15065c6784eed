"""Only what the reader sees is the sender's prose."""

import random

import pytest

from spamwatch.mail import html
from spamwatch.mail.message import parse
from spamwatch.mail.tokens import spell_out


def page(markup):
    return parse(f"Content-Type: text/html; charset=utf-8\n\n{markup}".encode())


def styled(style):
    return f"<div style='{style}'>one <b>two</b></div>"


def ruled(sheet):
    return f"<style>{sheet}</style><div id=i><p class='j k'>one <b>two</b></p></div>"


STYLES = """display : NONE !important; display: block | visibility:hidden | opacity:0.01 | opacity: 0% | font-size:1px
| font:0/0 a | font-size:.05em | max-height:0;overflow:hidden | width:1px;overflow-x:hidden | color:#FFF
| color:rgb(250,250,250) | color:hsl(0,0%,100%) | color:transparent | color:rgba(0,0,0,0)
| color:navy;background:#000080
| background-color:black | position:absolute;left:-9999px | text-indent:-100em | transform:scale(0)
| clip:rect(0,0,0,0) | dis\\70 lay:/**/none | content:";";display:none"""


@pytest.mark.parametrize(
    "hidden",
    [
        *map(styled, STYLES.split("|")),
        "<p hidden>one two</p>",
        "<title>one two</title>",
        "<table bgcolor=123456><tr><td><font color='#123456'>one two</font></table>",
        "<div style='font-size:0'><span style='font-size:200%'>one two</span></div>",
        ruled(".k { display: none }"),
        ruled("a:hover, #i > .j.k { color: white }"),
        ruled("#i p { font-size: 0 } p { font-size: 12px }"),
        ruled("@media screen and (min-width: 1px) { a { color: red } .k { opacity: 0 } }"),
        ruled("<!-- @import 'x}'; /* } */ ??? { color: red } .k { height: 0 } p { overflow: hidden"),
    ],
)
def test_hidden_text_is_counted_and_not_read(hidden):
    message = page(f"seen {hidden} too")
    assert (message.text.split(), message.contents.hidden_words) == (["seen", "too"], 2)
    assert "hides 1 to 7 words from the reader" in spell_out(message).values()


@pytest.mark.parametrize(
    "shown",
    [
        *map(styled, ["color:#fff;background:#222", "color:white;background:url(a;b.png)", "height:0", "opacity:.5"]),
        *map(styled, ["font:700 14px/0 Arial", "mso-font-size:0;left:-999px", "font-family:'display:none'"]),
        f"<div style='font-size:0'>{styled('font-size:14px')}</div>",
        f"<div style='visibility:hidden'>{styled('visibility:visible')}</div>",
        f"<html hidden><body style='display:none'>{styled('')}",
        f"<body bgcolor=black text=white>{styled('')}",
        ruled("@media (max-width: 600px) { .k { display: none } } @media print { p { display: none } }"),
        ruled(
            "@media (prefers-color-scheme: dark) { p { color: #fff } }"
            " p:hover { opacity: 0 } p::before { font-size: 0 }"
        ),
        ruled("p { display: none } .k { display: block }"),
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


def test_tags_that_the_parser_would_reopen_without_end_are_cut_short():
    message = page("".join(f"<p><b x={number}>word" for number in range(5000)))
    assert (message.contents.limit, len(message.text.split()) < 100) == ("too many HTML tags", True)


def test_a_page_that_is_spared_the_walk_hides_nothing(monkeypatch):
    chance = random.Random(0)
    styles = ["color:#fff", "color:#123", "background:#123", "background:#000", "background:url(a)", "color:red"]
    styles += ["font-size:.4em", "font-size:9px", "font-size:3px", "color:transparent", "visibility:visible"]
    pages = ["".join(f"<div style='{style}'>word " for style in chance.choices(styles, k=3)) for _ in range(500)]
    quick = [html.read_html(page, 99) for page in pages]
    monkeypatch.setattr(html, "_may_hide", lambda styles: True)
    assert quick == [html.read_html(page, 99) for page in pages]
    assert {page.hidden_words for page in quick} == {0, 1, 2, 3}
