import pytest

from spamwatch.mail.addresses import organisation
from spamwatch.mail.message import parse
from spamwatch.mail.traits import traits


def test_a_sender_is_described_in_words():
    message = parse(b"""\
Authentication-Results: mx.example.org; dkim=pass (good; spf=fail) header.d=esp.example
Authentication-Results: mx.example.org; dmarc=fail header.from=shop.co.uk
Authentication-Results: forged.example; spf=pass
DKIM-Signature: v=1; d=mail.esp.example; s=one
From: "The Shop" <News24@mail.shop.co.uk>
Reply-To: <help@shop.co.uk>
Message-ID: <1@esp.example>
List-Unsubscribe: <https://esp.example/leave>
List-Unsubscribe-Post: List-Unsubscribe=One-Click

See https://www.shop.co.uk/a and https://esp.example/b
""")
    said = set(traits(message))
    assert {
        "sent by news24@mail.shop.co.uk",
        "sent from shop.co.uk",
        "the sender's name is in their domain",
        "Reply-To is at their own domain",
        "Message-ID is at another domain",
        "offers to unsubscribe in one click",
        "some links go to the sender's domain",
        "signed by esp.example",
        "not signed by the sender's domain",
    } <= said
    assert {trait.split()[-1] for trait in said if "example.org says" in trait} == {"dkim=pass", "dmarc=fail"}


def test_a_text_without_headers_has_no_sender_to_describe():
    assert traits(parse(b"just words")) == []


@pytest.mark.parametrize(
    ("host", "owner"),
    [
        ("a.b.example.org", "example.org"),
        ("mail.shop.co.uk", "shop.co.uk"),
        ("ann.github.io", "ann.github.io"),
        ("www.school.k12.ca.us", "school.k12.ca.us"),
        ("a.shop.xn--55qx5d.cn", "shop.公司.cn"),
        ("xn--.example", "xn--.example"),
        ("localhost", "localhost"),
        ("", ""),
    ],
)
def test_a_hosts_owner_is_by_the_public_suffix_list(host, owner):
    assert organisation(host) == owner
