"""Telling the log, the metrics and `status` what happens in one mailbox."""

from collections.abc import Iterable, Mapping, Sequence

from spamwatch.daemon.metrics import Tally
from spamwatch.errors import printable
from spamwatch.labels import ONLY_MAILBOX
from spamwatch.log import log
from spamwatch.mail.addresses import address
from spamwatch.mail.identity import id_of
from spamwatch.mailbox.file.filing import Filed
from spamwatch.mailbox.learn.teacher import Learnt
from spamwatch.mailbox.mailbox import Mailbox
from spamwatch.mailbox.report.status import note_trouble
from spamwatch.mailbox.retrain import Report
from spamwatch.rules.verdict import OURS

_HOW_TO_TRAIN = "move mail into the labelled folders, or run `spamwatch retrain --ham PATH --spam PATH`"
_MOST_LISTED = 20


class Reporter:
    """What lasts, such as a fault, is reported once."""

    def __init__(self, mailbox: Mailbox, tally: Tally) -> None:
        self.stuck: dict[str, str] = {}  # name in the inbox, and cause
        self.fault = ""
        self.trained: float | None = None
        self._mailbox, self._tally = mailbox, tally
        self._lack = ""

    def log(self, *lines: str) -> None:
        log(*lines, mailbox=self._mailbox.name)

    def error(self, line: str) -> None:
        self.log(line)
        self._tally.error(self._mailbox.name)

    def filed(self, filed: Sequence[Filed], since: Mapping[str, float]) -> None:
        name, filed = self._mailbox.name, [one for one in filed if one.judgement.reason != OURS]
        if self._mailbox.config.dry_run:
            for one in filed:
                print(printable(("" if name == ONLY_MAILBOX else f"[{name}] ") + _dry_run_line(one)), flush=True)
        else:
            self.log(*map(_filed_line, filed))
        for one in filed:
            self._tally.verdict(name, one.judgement.verdict, since.get(one.found.sighting.name))

    def learnt(self, learnt: Learnt) -> None:
        self.log(*(f"learnt {event.label}: {event.name} (ID {id_of(event.digest)})" for event in learnt.corrections))
        self._tally.corrections(self._mailbox.name, len(learnt.corrections))

    def retrained(self, report: Report) -> None:
        self.trained = report.summary.trained
        self.learnt(report.learnt)
        self.log(*report_lines(report))
        lack = "" if self._mailbox.config.site_ham else report.summary.lack
        if lack and lack != self._lack:
            self.log(f"nothing is junked by its score until it has learnt {lack}; to train it, {_HOW_TO_TRAIN}")
        self._lack = lack

    def is_stuck(self, name: str, cause: str) -> None:
        if self.stuck.get(name) != cause:
            if not self.stuck:
                note_trouble(self._mailbox, cause)
            self.stuck[name] = cause
            self.error(f"{name} stays in the inbox for now: {cause}")

    def no_longer_stuck(self, names: Iterable[str]) -> None:
        if [self.stuck.pop(name) for name in names if name in self.stuck] and not self.stuck:
            note_trouble(self._mailbox, "")

    def failed(self, cause: str, *, tell_status: bool = True) -> None:
        if cause != self.fault:
            self.fault = cause
            self.error(f"mail stays where it is for now: {cause}")
        if tell_status:
            note_trouble(self._mailbox, cause)

    def recovered(self) -> None:
        if self.fault:
            self.fault = ""
            self.log("working again")
            note_trouble(self._mailbox, next(iter(self.stuck.values()), ""))


def report_lines(report: Report) -> list[str]:
    lines = [f"left in place: {cause}" for cause in report.left[:_MOST_LISTED]]
    if report.retrained:
        own = f", {report.summary.own_verdicts} of them provisional" if report.summary.own_verdicts else ""
        lines.append("retrained on {ham} ham and {spam} spam".format(**report.summary.examples) + own)
    return lines


def _filed_line(filed: Filed) -> str:
    (sighting, reading), judgement, folder, place = filed
    where = "stays" if folder.is_inbox else f"-> {folder.name}/{'' if place.name == sighting.name else place.name}"
    limit = f" (read in part: {reading.limit})" if reading.limit else ""
    return f"{judgement.verdict:6} {judgement.score:6.2f} {sighting.name} {where}{limit} (ID {id_of(place.digest)})"


def _dry_run_line(filed: Filed) -> str:
    (sighting, reading), judgement, folder, _ = filed
    action = "would keep" if folder.is_inbox else f"would move to {folder.name}:"
    return f"{action} {sighting.name} ({judgement.verdict}) {address(reading.identity.sender)}: {reading.subject}"
