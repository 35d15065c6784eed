"""The log: one line an event, on standard error, in which nothing from a stranger can act."""

import os
import sys
import time
from contextlib import suppress

from spamwatch.errors import printable
from spamwatch.folders.folder import Role
from spamwatch.folders.layouts import ONLY_MAILBOX
from spamwatch.mail.addresses import address
from spamwatch.sorting.filing import Filed
from spamwatch.sorting.retraining import Report

_HOW_TO_TRAIN = "move mail into the labelled folders, or run `spamwatch retrain --ham PATH --spam PATH`"


def log(*lines: str, mailbox: str = ONLY_MAILBOX) -> None:
    if lines:
        prefix = "" if "JOURNAL_STREAM" in os.environ else time.strftime("%F %T ")  # journald adds its own time
        prefix += "" if mailbox == ONLY_MAILBOX else f"[{mailbox}] "
        with suppress(OSError):  # a full disk or a closed pipe must not stop the mail
            sys.stderr.write("".join([printable(prefix + line) + "\n" for line in lines]))


def filed_line(filed: Filed) -> str:
    found, judgement = filed.found, filed.judgement
    if filed.folder.role is Role.INBOX:
        where = "stays"
    else:
        where = f"-> {filed.folder.name}/{'' if filed.name == found.name else filed.name}"
    limit = f" (read in part: {found.reading.limit})" if found.reading.limit else ""
    return f"{judgement.verdict:6} {judgement.score:6.2f} {found.name} {where}{limit}"


def dry_run_line(filed: Filed) -> str:
    reading = filed.found.reading
    action = "would keep" if filed.folder.role is Role.INBOX else f"would move to {filed.folder.name}:"
    return (
        f"{action} {filed.found.name} ({filed.judgement.verdict}) {address(reading.identity.sender)}: {reading.subject}"
    )


def lack_line(lack: str) -> str:
    return f"nothing is junked until it has learnt {lack}; to train it, {_HOW_TO_TRAIN}"


def report_lines(report: Report) -> list[str]:
    lines = [f"learnt {label}: {name}" for name, label in report.corrections]
    lines += [f"left in place: {cause}" for cause in report.unread[:20]]
    if report.retrained:
        own = f", {report.summary.own_verdicts} of them provisional" if report.summary.own_verdicts else ""
        lines.append("retrained on {ham} ham and {spam} spam".format(**report.summary.examples) + own)
    return lines
