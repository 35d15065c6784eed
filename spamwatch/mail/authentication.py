"""What servers say of SPF, DKIM and DMARC (RFC 8601). Nothing is checked or fetched here.

The sender can write such headers too. Only the topmost can be the receiving server's, with those right below it that
have a name in the same domain: iCloud writes one for each check.
"""

import re
from typing import NamedTuple

from spamwatch.mail.addresses import organisation
from spamwatch.mail.headers import Headers

_COMMENT = re.compile(r'\([^()]*\)|"[^"]*"')
_RESULT = re.compile(r"(?:^|;)\s*([a-z-]{2,12})\s*=\s*([a-z]{2,14})\b")
_NAME = re.compile(r"\s*([\w.-]{1,100})[^=;]*(?:;|\Z)")
_MOST = 12


class Claims(NamedTuple):
    server: str  # the domain of the topmost header's name, or nothing if there is no such header
    results: dict[str, str]  # that server's, by method
    fails: bool  # DMARC, under any name


def claims(headers: Headers) -> Claims:
    values = [value for name, value in headers if name == "authentication-results"][:_MOST]
    server, results, fails, is_top = "", dict[str, str](), False, True
    for value in (_COMMENT.sub("", value.lower()) for value in values):
        name = organisation(found[1]) if (found := _NAME.match(value)) else "a nameless server"  # as Microsoft's are
        server, said = server or name, _RESULT.findall(value)[:_MOST]
        is_top &= name == server
        results = dict(reversed(said)) | results if is_top else results
        fails |= ("dmarc", "fail") in said
    return Claims(server, results, fails)
