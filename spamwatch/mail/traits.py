"""Who sent a message, and how: a few facts, each a phrase that a person understands and that is also its token."""

import re
from functools import lru_cache

from spamwatch.mail.addresses import address, organisation
from spamwatch.mail.authentication import claims
from spamwatch.mail.message import Message

BORROWED_NAME = "uses a name that you know, at an address that you do not"

_SIGNER = re.compile(r"(?:^|;)\s*d\s*=\s*([\w.-]{1,100})")
_NAME_WORD = re.compile(r"[a-z0-9]{3,}")
_COMPARED = {"reply-to": "Reply-To", "return-path": "Return-Path", "sender": "Sender", "message-id": "Message-ID"}


def traits(message: Message) -> list[str]:
    contents, named = message.contents, message.contents.named
    found = [f"hides {_amount(contents.hidden_words, 8)} words from the reader"] if contents.hidden_words else []
    if "from" not in named:  # a text that was saved without its headers
        return found
    own, of_sender = _sender(named["from"])
    found += of_sender
    for header, shown in _COMPARED.items():
        if header in named:
            is_own = organisation(named[header].rpartition("@")[2].partition(">")[0].lower()) == own
            found.append(f"{shown} is at {'their own' if is_own else 'another'} domain")
    if "list-unsubscribe" in named:
        found.append(f"offers to unsubscribe{' in one click' * ('list-unsubscribe-post' in named)}")
    hops = [header for header, _ in message.headers].count("received")
    hosts = list(map(organisation, map(str.lower, contents.links[:200])))
    found += [
        f"passed {_amount(hops, 2)} servers",
        f"has {_amount(len(hosts), 3)} links",
        f"links to {_amount(len(set(hosts)), 2)} domains",
        f"has {_amount(contents.tag_count, 4)} HTML tags",
        f"is {_amount(message.size >> 10, 3)} KB",
    ]
    if hosts:
        share = hosts.count(own) / len(hosts)
        found.append(f"{'most' if share > 0.5 else 'some' if share else 'no'} links go to the sender's domain")
    return found + _signatures(message, named, own)


@lru_cache(maxsize=512)
def _sender(value: str) -> tuple[str, tuple[str, ...]]:
    """Their organisation, and what the From header says of them."""
    sender = address(value)[:100]
    local, _, domain = sender.rpartition("@")
    own = organisation(domain)
    name = _NAME_WORD.findall(value.partition("<")[0].lower()) if "<" in value else []
    return own, (
        f"sent by {sender}",
        f"sent from {own}",
        f"sent from a .{domain.rpartition('.')[2]} domain",
        f"the sender's domain has {min(domain.count('.') + 1, 5)} parts",
        f"the sender's address has {_amount(sum(map(str.isdigit, local)), 3)} digits",
        f"the sender's name is {'in' if any(w in domain for w in name) else 'not in'} their domain"
        if name
        else "the sender gives no plain name",
    )


def _signatures(message: Message, named: dict[str, str], own: str) -> list[str]:
    if "dkim-signature" not in named and "authentication-results" not in named:
        return ["has no DKIM signature"]
    values = [value for header, value in message.headers if header == "dkim-signature"][:4]
    signers = {organisation(signer[1].lower()) for signer in map(_SIGNER.search, values) if signer}
    found = [f"signed by {signer}" for signer in signers]
    # With the server's name, so that a header which the sender wrote under another counts for nothing.
    server, results, _ = claims(message.headers)
    found += [f"{server} says {method}={result}" for method, result in results.items()]
    if not signers:
        return [*found, "has no DKIM signature"]
    return [
        *found,
        f"signed by {len(signers)} domains",
        f"{'' if own in signers else 'not '}signed by the sender's domain",
    ]


@lru_cache(maxsize=1024)
def _amount(number: int, step: int) -> str:
    """The range of a number, among ranges that are each `step` times the last."""
    low = 1
    while low * step <= number:
        low *= step
    return "0" if not number else "1" if low * step == 2 else f"{low} to {low * step - 1}"
