"""Gathering what the rules need for a verdict, and entering verdicts as our own."""

from collections.abc import Sequence
from typing import NamedTuple

from spamwatch.batch.reader import Reading
from spamwatch.config.settings import Config
from spamwatch.errors import OutageError
from spamwatch.labels import HAM, SPAM
from spamwatch.ledger.history import Event
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.models import Model
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.correspondents import sender_of, why_known, with_sender
from spamwatch.rules.labels import Act, with_verdict
from spamwatch.rules.senders import as_believed
from spamwatch.rules.verdict import Judgement, Policy, judge, with_caution


class Judged(NamedTuple):
    name: str  # for the history
    reading: Reading
    judgement: Judgement
    before_delivery: bool = False
    read_on: int = 0


def cut_of(model: Model, config: Config) -> float:
    return with_caution(model.summary.cut, config.caution)


def judge_all(
    readings: Sequence[Reading], model: Model, config: Config, box: OpenMailbox | None
) -> tuple[list[Judgement], str]:
    """With the mailbox's labels, unless its ledger is out of reach. Then the text gives the cause."""
    policy = Policy(cut_of(model, config), model.summary.lack, config.allow, config.block)
    servers = box.own_model().summary.servers if box and any(one.identity.server for one in readings) else []
    identities = [as_believed(one.identity, servers) if one.identity.server else one.identity for one in readings]
    senders = [sender_of(one) if reading.score > 0 else 0 for one, reading in zip(identities, readings, strict=True)]
    outage = ""
    entries, sent, dealings = {}, {}, {}
    try:
        if box and readings:
            labels = box.ledger.labels
            identities = labels.known_as(identities)
            entries = labels.of([identity.digest for identity in identities])
            sent = labels.sent_among([parent for identity in identities for parent in identity.replies_to])
            dealings = labels.dealings(senders, servers)
    except OutageError as error:
        outage = str(error)
    judgements = []
    for identity, reading, sender in zip(identities, readings, senders, strict=True):
        is_reply = None if outage and identity.replies_to else not sent.keys().isdisjoint(identity.replies_to)
        known = why_known(dealings[sender], authenticated=identity.authenticated) if sender in dealings else ""
        entry = entries.get(identity.digest)
        judgement = judge(identity, reading.score, policy, entry, is_reply=is_reply, known=known)
        if reading.is_by_enclosed and judgement.verdict != HAM:
            judgement = judgement._replace(reason=f"{judgement.reason}, going by the message that this bounce encloses")
        judgements.append(judgement)
    return judgements, outage


def record(ledger: Ledger, judged: Sequence[Judged], *, durable: bool = False) -> None:
    labels, written = ledger.labels, {}
    with ledger.transaction(durable=durable):
        digests = [identity.digest for identity in labels.known_as([one.reading.identity for one in judged])]
        entries, now, events = labels.of(digests), labels.now(), []
        for digest, (name, reading, judgement, before_delivery, read_on) in zip(digests, judged, strict=True):
            old, marked = entries.get(digest), before_delivery and judgement.verdict == SPAM
            if old and old.act is Act.OURS:
                continue
            if entry := with_verdict(digest, old, judgement.verdict, now, sure=judgement.sure, marked=marked):
                if entry.act is Act.VERDICT:
                    entry = with_sender(entry, reading.identity, old, read_on if entry.label == HAM else 0)
                    tokens = reading.tokens_as(entry.label) if reading.is_by_enclosed else reading.tokens
                    written[digest] = entry, b"" if judgement.spared else tokens
                else:
                    labels.update([entry])
            elif old and old.act is Act.VERDICT and old.label == HAM and read_on and not old.read_on:
                labels.update([old._replace(read_on=read_on)])  # spamd had judged it before it was delivered
            events.append(Event(now, "verdict", digest, name, judgement.verdict, judgement.score, judgement.reason))
        labels.write(list(written.values()))
        ledger.history.add(events)
