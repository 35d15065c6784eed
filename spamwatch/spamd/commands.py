"""What spamd says to each request."""

from collections.abc import Callable
from typing import Protocol

from spamwatch.batch.reader import read_one
from spamwatch.config import Config
from spamwatch.errors import describe
from spamwatch.labels import HAM, SPAM, Label
from spamwatch.ledger.models import Model
from spamwatch.log import log
from spamwatch.mail import UTF16_MARKS
from spamwatch.mail.marking import REQUIRED, mark
from spamwatch.mailbox.delivery import Check, check
from spamwatch.mailbox.mailbox import Mailbox, Site
from spamwatch.mailbox.teacher import Learnt, correct, forget
from spamwatch.mailbox.verdicts import Judged
from spamwatch.spamd.protocol import BARE_REPLIES, RefusalError, Request, reply, verdict_reply

_UNKNOWN = "(unknown user)"


class Served(Protocol):
    """A mailbox in the daemon."""

    mailbox: Mailbox

    def note(self, learnt: Learnt, /) -> None: ...


class Verdicts(Protocol):
    """Records them, now or as soon as that can be done."""

    def enter(self, mailbox: Mailbox, judged: Judged) -> None: ...

    def settle(self, name: str) -> None: ...


class Counts(Protocol):
    def verdict(self, mailbox: str, verdict: str) -> None: ...

    def error(self, mailbox: str) -> None: ...


class Commands:
    _VIA = "spamd"

    def __init__(
        self, config: Config, find: Callable[[str, bool], Served | None], verdicts: Verdicts, counts: Counts
    ) -> None:
        """`find` gets the user, and whether the request teaches."""
        self._config, self._find, self._site = config, find, Site(config)
        self._verdicts, self._counts = verdicts, counts

    def answer(self, request: Request, send: Callable[[bytes], None]) -> None:
        """Call `send` once, as early as is safe, or raise a refusal."""
        if request.verb in BARE_REPLIES:
            send(BARE_REPLIES[request.verb])
            return
        name = _UNKNOWN
        try:
            label = self._told(request) if request.verb == "TELL" else None
            served = self._find(request.headers.get("user", ""), bool(label))
            name = served.mailbox.name if served else name
            if request.verb == "TELL":
                send(self._tell(request, served, label))
            else:
                self._check(request, served, name, send)
        except RefusalError:
            raise
        except Exception as error:
            log(f"spamd cannot answer: {describe(error)}", mailbox=name)
            self._counts.error(name)
            raise RefusalError("EX_TEMPFAIL", "see the server's log") from None

    def _check(self, request: Request, served: Served | None, name: str, send: Callable[[bytes], None]) -> None:
        mailbox = served.mailbox if served else None
        model = mailbox.model() if mailbox else self._site.model() or Model()
        result = check(request.message, model, self._config, mailbox)
        self._vet(request, served, result)
        verdict = result.judgement.verdict
        if served and verdict == SPAM:
            self._verdicts.enter(served.mailbox, result.judged)
        send(verdict_reply(request, result.points, _body(request, result)))
        if served and verdict != SPAM:
            self._verdicts.enter(served.mailbox, result.judged)
        limit = f" (read in part: {result.reading.limit})" if result.reading.limit else ""
        log(f"{verdict:6} {result.judgement.score:6.2f} {self._VIA} {request.verb}{limit}", mailbox=name)
        self._counts.verdict(name, verdict)

    def _vet(self, request: Request, served: Served | None, result: Check) -> None:
        pass

    def _told(self, request: Request) -> Label | None:
        """The label of a TELL, or None if it is to forget."""
        if isinstance(self._config.spamd, tuple) and not self._config.spamd_tell_over_tcp:
            raise RefusalError("EX_NOPERM", "TELL over TCP is off; see spamd_tell_over_tcp")
        sets, removes = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
        kind = request.headers.get("message-class", "").lower()
        if sets == removes or (sets and kind not in (HAM, SPAM)):
            raise RefusalError("EX_PROTOCOL", "TELL needs Message-class and Set: local, or Remove: local")
        return None if removes else SPAM if kind == SPAM else HAM

    def _tell(self, request: Request, served: Served | None, label: Label | None) -> bytes:
        if not served:
            raise RefusalError("EX_NOUSER", "no such mailbox")
        self._verdicts.settle(served.mailbox.name)  # or a correction would pass for a first label
        reading, ledger = read_one(request.message), served.mailbox.ledger
        if not label:
            served.note(Learnt(changed=forget(ledger, [reading.identity.digest]) > 0))
            return reply("DidRemove: local")
        served.note(correct(ledger, "(told to spamd)", reading, label))
        return reply("DidSet: local")


class FilterCommands(Commands):
    """For `filter`, which does by itself whatever it has to complain of."""

    _VIA = "filter"

    def _vet(self, request: Request, served: Served | None, result: Check) -> None:
        if not served or result.reading.limit or request.message.startswith(UTF16_MARKS):
            raise RefusalError("EX_TEMPFAIL", "do it yourself")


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
