"""What other filters leave on a message. None of it is evidence: it would only teach the model to repeat them."""

import re
from functools import lru_cache

from spamwatch.mail.headers import Headers

_FILTERS_HEADER = re.compile(
    r"spam|junk|bogosity|crm114|phish|virus|malware|scan|filter|quarantine|amavis|barracuda|proofpoint|mimecast|sophos"
    r"|ironport|-scl$|-[bp]cl$|^x-(text-classification|classification|cmae|vr-|vade|pmx|assp|tm-as|icloud-hme|suspected)"
    r"|^x-(apple-(action|movetofolder)|ms-exchange-organization|microsoft-message|me-vs|mailbox-delivery|cm-|ctch)"
)
_YES = re.compile(r"\W*(yes|true|spam|junk|high|bulk|positive|[5-9]$)", re.IGNORECASE)
_SAYS_SPAM = (
    r"(?:(?:spam(?:verdacht)?|junk|phish(?:ing)?|suspect(?:ed)?|suspicious|unsolicited|pourriel|спам)(?![a-z])"
    r"|bulk(?!\ \w)|垃圾|疑似|迷惑|스팸)"
)
_TAG = re.compile(
    rf"""\s*(?: ([*+#=!%~])\1{{2,}}+ [^*+#=~]{{0,30}}? {_SAYS_SPAM} .{{0,40}}? \1{{3,}}
              | [*+#=!%~]{{0,5}} [\[{{(<【] [^\]}})>】]{{0,30}}? {_SAYS_SPAM}
                [^\]}}>】]{{0,30}}? [\]}})>】]{{1,2}} [*+#=!%~]{{0,5}}
              | ([*+#]{{1,2}}) \ ?{_SAYS_SPAM}\ ? \2
              | (?:(?:possible|probable|suspected|likely)\ )? (?:spam|junk)(?:-\w{{1,6}})? (?:\ ?[:?]|\ -\ )
              ) [\s:]*""",
    re.IGNORECASE | re.VERBOSE,
)
_REPLY = re.compile(r"(?:\w{2,3}: ?)*+")


@lru_cache(maxsize=1024)
def is_filters_header(name: str) -> bool:
    return bool(_FILTERS_HEADER.search(name))


def is_flagged(headers: Headers) -> bool:
    """Whether some filter has called the message spam."""
    return any(_YES.match(value) for name, value in headers if is_filters_header(name))


@lru_cache(maxsize=128)
def without_tags(subject: str) -> str:
    start = found.end() if (found := _REPLY.match(subject)) else 0
    for _ in range(3):
        if not (tag := _TAG.match(subject, start)):
            break
        subject = subject[:start] + subject[tag.end() :]
    return subject
