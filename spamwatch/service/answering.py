"""What spamd says to each request."""

import time
from collections.abc import Callable

from spamwatch.config import Config
from spamwatch.errors import describe
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.mail.marking import REQUIRED, mark
from spamwatch.service import journal
from spamwatch.service.metrics import Tally
from spamwatch.service.protocol import PONG, RefusalError, Request, reply, verdict_reply
from spamwatch.service.tending import Tended
from spamwatch.sorting.delivery import Check, check
from spamwatch.sorting.looking import Look
from spamwatch.sorting.reading import read
from spamwatch.sorting.teaching import Lesson, forget
from spamwatch.storage.ledger import Origin
from spamwatch.storage.models import Model, ModelFile

_UNKNOWN = "(unknown user)"


class Answerer:
    def __init__(self, config: Config, find: Callable[[str], Tended | None], site: ModelFile, tally: Tally) -> None:
        self._config, self._find, self._site, self._tally = config, find, site, tally

    def answer(self, request: Request, send: Callable[[bytes], None]) -> None:
        """Call `send` once, as early as is safe, or raise a refusal."""
        if request.verb == "PING":
            send(PONG)
            return
        tended = self._find(request.headers.get("user", ""))
        name = tended.mailbox.name if tended else _UNKNOWN
        try:
            if request.verb == "TELL":
                send(self._tell(request, tended))
            else:
                self._check(request, tended, name, send)
        except RefusalError:
            raise
        except Exception as error:
            journal.log(f"spamd cannot answer: {describe(error)}", mailbox=name)
            self._tally.error(name)
            raise RefusalError("EX_TEMPFAIL", "see the server's log") from None

    def _check(self, request: Request, tended: Tended | None, name: str, send: Callable[[bytes], None]) -> None:
        mailbox = tended.mailbox if tended else None
        model = mailbox.model() if mailbox else (self._config.site_ham and self._site.current()) or Model()
        result = check(request.message, model, self._config, mailbox)
        verdict = result.judgement.verdict
        if tended and verdict == SPAM:
            tended.remember(result)
        send(verdict_reply(request, result.points, _body(request, result)))
        if tended and verdict != SPAM:
            tended.remember(result)
        limit = f" (read in part: {result.reading.limit})" if result.reading.limit else ""
        journal.log(f"{verdict:6} {result.judgement.score:6.2f} spamd {request.verb}{limit}", mailbox=name)
        self._tally.verdict(name, verdict)

    def _tell(self, request: Request, tended: Tended | None) -> bytes:
        if isinstance(self._config.spamd, tuple) and not self._config.spamd_tell_over_tcp:
            raise RefusalError("EX_NOPERM", "TELL over TCP is off; see spamd_tell_over_tcp")
        if not tended:
            raise RefusalError("EX_NOUSER", "no such mailbox")
        sets, removes = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
        kind = request.headers.get("message-class", "").lower()
        if sets == removes or (sets and kind not in (HAM, SPAM)):
            raise RefusalError("EX_PROTOCOL", "TELL needs Message-class and Set: local, or Remove: local")
        [reading] = read([request.message])
        ledger = tended.mailbox.ledger
        if removes:
            forgotten = forget(ledger, [reading])
            tended.station.taught |= forgotten > 0
            return reply("DidRemove: local")
        label: Label = SPAM if kind == SPAM else HAM
        look = Look(tended.mailbox, [])
        with ledger.transaction():
            old = ledger.entries([reading.identity.digest]).get(reading.identity.digest)
            side = old.label if old and old.origin != Origin.FORGOTTEN else None
            look.teacher.teach([Lesson("(told to spamd)", reading, label, time.time(), side, alone=True)])
        tended.station.conclude(look)
        return reply("DidSet: local")


def _body(request: Request, result: Check) -> bytes:
    verdict = result.judgement.verdict
    if request.verb in ("PROCESS", "HEADERS"):
        head, body = mark(request.message, result.points)
        return head + body if request.verb == "PROCESS" else head
    if request.verb == "SYMBOLS":
        return f"SPAMWATCH_{verdict.upper()}".encode()
    if request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and verdict == SPAM):
        # No word of the message is quoted: servers copy the report into headers and bounces.
        points = f"{result.points:.1f} points, {REQUIRED:.1f} required"
        return f"spamwatch: {verdict} ({points}): {result.judgement.reason}\n".encode("ascii", "replace")
    return b""
