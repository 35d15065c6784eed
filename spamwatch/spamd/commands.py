"""What spamd says to each request."""

from collections.abc import Callable
from typing import Protocol

from spamwatch.batch.reader import Reading, read_one
from spamwatch.errors import describe
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.log import log
from spamwatch.mail import UTF16_MARKS
from spamwatch.mail.identity import id_of
from spamwatch.mail.marking import REQUIRED, mark
from spamwatch.mailbox.file.delivery import Check, check
from spamwatch.mailbox.file.verdicts import Judged
from spamwatch.mailbox.mailbox import OpenMailbox, Site
from spamwatch.spamd.protocol import BARE_REPLIES, RefusalError, Request, reply, verdict_reply

_UNKNOWN = "(unknown user)"


class Host(Protocol):
    """The daemon's mailboxes."""

    site: Site

    def find(self, user: str, *, strictly: bool, create: bool) -> OpenMailbox | None: ...

    def enter(self, box: OpenMailbox, judged: Judged) -> None:
        """Record a verdict, now or as soon as that can be done."""

    def tell(self, box: OpenMailbox, reading: Reading, label: Label | None) -> None:
        """Teach a label or, with none, forget the message."""

    def count(self, name: str, verdict: str | None) -> None:
        """For the metrics. No verdict is a fault."""


class Commands:
    def __init__(self, host: Host, *, for_filter: bool = False) -> None:
        """`filter` is refused whatever it would have to complain of, and then does that by itself."""
        self._host, self._config, self._for_filter = host, host.site.config, for_filter

    def answer(self, request: Request, send: Callable[[bytes], None]) -> None:
        """Call `send` once, as early as is safe, or raise a refusal."""
        if request.verb in BARE_REPLIES:
            send(BARE_REPLIES[request.verb])
            return
        name = _UNKNOWN
        try:
            label = self._told(request) if request.verb == "TELL" else None
            box = self._host.find(request.headers.get("user", ""), strictly=self._for_filter, create=bool(label))
            name = box.name if box else name
            if request.verb != "TELL":
                self._check(request, box, name, send)
            elif box:
                self._host.tell(box, read_one(request.message), label)
                send(reply("DidSet: local" if label else "DidRemove: local"))
            else:
                raise RefusalError("EX_NOUSER", "no such mailbox")
        except RefusalError:
            raise
        except Exception as error:
            log(f"spamd cannot answer: {describe(error)}", mailbox=name)
            self._host.count(name, None)
            raise RefusalError("EX_TEMPFAIL", "see the server's log") from None

    def _check(self, request: Request, box: OpenMailbox | None, name: str, send: Callable[[bytes], None]) -> None:
        result = check(request.message, self._host.site, box)
        _, reading, (verdict, score, *_), *_ = result.judged
        if self._for_filter and (not box or reading.limit or request.message.startswith(UTF16_MARKS)):
            raise RefusalError("EX_TEMPFAIL", "do it yourself")
        if box and verdict == SPAM:
            self._host.enter(box, result.judged)
        send(verdict_reply(request, result.points, _body(request, result)))
        if box and verdict != SPAM:
            self._host.enter(box, result.judged)
        limit = f" (read in part: {reading.limit})" if reading.limit else ""
        asker = "filter" if self._for_filter else "spamd"
        log(
            f"{verdict:6} {score:6.2f} {asker} {request.verb}{limit} (ID {id_of(reading.identity.digest)})",
            mailbox=name,
        )
        self._host.count(name, verdict)

    def _told(self, request: Request) -> Label | None:
        """The label of a TELL, or None if it is to forget."""
        if isinstance(self._config.spamd, tuple) and not self._config.spamd_tell_over_tcp:
            raise RefusalError("EX_NOPERM", "TELL over TCP is off; see spamd_tell_over_tcp")
        sets, removes = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
        kind = request.headers.get("message-class", "").lower()
        if sets == removes or (sets and kind not in (HAM, SPAM)):
            raise RefusalError("EX_PROTOCOL", "TELL needs Message-class and Set: local, or Remove: local")
        return None if removes else SPAM if kind == SPAM else HAM


def _body(request: Request, result: Check) -> bytes:
    verdict = result.judged.judgement.verdict
    if request.verb in ("PROCESS", "HEADERS"):
        head, body = mark(request.message, result.points, is_recorded=not result.outage)
        return head + body if request.verb == "PROCESS" else head
    if request.verb == "SYMBOLS":
        return f"SPAMWATCH_{verdict.upper()}".encode()
    if request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and verdict == SPAM):
        # No word of the message is quoted: servers copy the report into headers and bounces.
        points = f"{result.points:.1f} points, {REQUIRED:.1f} required"
        return f"spamwatch: {verdict} ({points}): {result.judged.judgement.reason}\n".encode("ascii", "replace")
    return b""
