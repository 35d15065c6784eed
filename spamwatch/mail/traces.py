"""What other filters leave on a message. None of it is evidence: it would only teach the model to repeat them."""

import re
from functools import lru_cache

from spamwatch.mail.headers import Headers

_FILTERS_HEADER = re.compile(
    r"spam|junk|bogosity|crm114|phish|virus|malware|scan|filter|quarantine|amavis|barracuda|proofpoint|mimecast|sophos"
    r"|ironport|-scl$|-[bp]cl$|^x-(text-classification|classification|cmae|vr-|vade|pmx|assp|tm-as|icloud-hme|suspected)"
    r"|^x-(apple-(action|movetofolder)|ms-exchange-organization|microsoft-message|me-vs|mailbox-delivery|cm-|ctch)"
)
# The headers in which filters give their verdicts, and how each says "spam". A bare score says nothing without its cut.
_VERDICTS = {
    name: re.compile(says_spam, re.IGNORECASE)
    for name, says_spam in {
        "x-spam": r"^(yes|true|spam|high)\b",  # rspamd, Fastmail
        "x-spam-flag": r"^(yes|true)\b",  # SpamAssassin and its imitators
        "x-spam-status": r"^yes\b",
        "x-rspamd-spam": r"^(yes|true)\b",
        "x-rspamd-action": r"^(add[ _]header|rewrite[ _]subject|reject|quarantine)",
        "x-spamd-result": r"^\w+: true\b",
        "x-forefront-antispam-report": r"\bSFV:(SPM|SKS|SKB|BLK)\b|\bSCL:[5-9]\b",  # Microsoft
        "x-ms-exchange-organization-scl": r"^[5-9]$",
        "x-microsoft-antispam-mailbox-delivery": r"\bdest:J\b",
        "x-bogosity": r"^(spam|yes)\b",
        "x-dspam-result": r"^spam\b",
        "x-crm114-status": r"^spam\b",
        "x-spambayes-classification": r"^spam\b",
        "x-text-classification": r"^spam\b",  # POPFile
        "x-barracuda-spam-status": r"^yes\b",
        "x-proofpoint-spam-details": r"\brule=(\w+_)?spam",
        "x-apple-action": r"^junk\b",  # iCloud
        "x-suspected-spam": r"^true\b",
        "x-yahoofilteredbulk": r"",
        "x-ui-filterresults": r"^junk:",  # GMX, web.de
        "x-gmx-antispam": r"^[1-9]",
        "x-vr-spamstate": r"^(spam|scam|phishing)\b",  # Vade, at OVH
        "authentication-results": r"\bx-vs=(spam|phishing)\b",  # Fastmail
    }.items()
}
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
    """Whether some filter has called the message spam. One that says no does not cancel another's yes."""
    return any(_VERDICTS[name].search(value) for name, value in headers if name in _VERDICTS)


@lru_cache(maxsize=128)
def without_tags(subject: str) -> str:
    start = found.end() if (found := _REPLY.match(subject)) else 0
    for _ in range(3):
        if not (tag := _TAG.match(subject, start)):
            break
        subject = subject[:start] + subject[tag.end() :]
    return subject
