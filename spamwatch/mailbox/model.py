"""From the ledger's examples to a model."""

import time
from collections.abc import Sequence
from statistics import median

from spamwatch.labels import HAM, SPAM
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.models import Model, ModelFile, Summary
from spamwatch.rules.correspondents import why_known
from spamwatch.rules.examples import in_training_order, may_train, strengths
from spamwatch.rules.labels import IN_BULK, Act, Entry
from spamwatch.rules.senders import borrows_a_name, known_names, own_servers
lazy from spamwatch.bag import Bag
lazy from spamwatch.bayes.training import Example, train
lazy from spamwatch.mail.tokens import with_borrowed_name

_MISPLACED = 500
_MISPLACED_FROM = 0.72  # of the way from the usual held-out score of its own label to that of the other


def update_model(ledger: Ledger, file: ModelFile) -> bool:
    """Rebuild the model if it is stale. The second try covers another process's older model landing on ours."""
    with file.training():
        ledger.trim(ledger.labels.now())
        for tries in range(2):
            if ledger.labels.mark() == file.mark():
                return tries > 0
            file.save(build_from_ledger(ledger))
    return True


def build_from_ledger(ledger: Ledger) -> Model:
    labels = ledger.labels
    mark = labels.mark()  # first: a label that comes in between then leaves the model stale, not wrong
    habits = labels.habits()
    known = [entry for entry, _ in labels.sizes()]
    entries, servers = [entry for entry in known if may_train(entry, habits)], own_servers(known)
    # Another filter often junks the mail of someone whom the user knows.
    by_a_filter = [entry for entry in entries if entry.label == SPAM and entry.act in (Act.FILTERED, Act.FOUND)]
    dealings = labels.dealings((entry.sender for entry in by_a_filter), servers)
    wrongly = {
        e.digest for e in by_a_filter if e.sender and why_known(dealings[e.sender], authenticated=e.authenticated)
    }
    entries = [entry for entry in entries if entry.digest not in wrongly]
    tokens = labels.tokens([entry.digest for entry in entries])
    return build([(e, *tokens[e.digest]) for e in in_training_order(entries) if e.digest in tokens], mark, servers)


def build(examples: Sequence[tuple[Entry, bytes, int]], mark: str, servers: Sequence[int] = ()) -> Model:
    """Each example is an entry, its stored tokens, and the version of their tokenizer."""
    entries = [entry for entry, _, _ in examples]
    bags = [Bag.from_stored(tokens, tokenizer) for _, tokens, tokenizer in examples]
    names = known_names(entries)
    for index, entry in enumerate(entries):
        if borrows_a_name(entry.name, entry.sender, names):
            bags[index] = with_borrowed_name(bags[index])
    trained = train(list(map(Example, bags, [entry.label == SPAM for entry in entries], strengths(entries))))
    spam = sum(entry.label == SPAM for entry in entries)
    summary = Summary(
        mark,
        time.time(),
        trained.cut,
        {HAM: len(entries) - spam, SPAM: spam},
        sum(entry.act is Act.VERDICT for entry in entries),
        _misplaced(entries, trained.held_out.tolist()),
        trained.weights.slots,
        trained.weights.pooled,
        max((entry.time for entry in entries if entry.is_correction and entry.label == SPAM), default=0),
        list(servers),
        names,
    )
    return Model(summary, trained.weights.table.astype("<u8", copy=False).tobytes())


def _misplaced(entries: Sequence[Entry], scores: Sequence[float]) -> list[tuple[str, str, float]]:
    """Worst first. No fixed score marks them, since all scores shift towards the label that has more examples."""
    scored = list(zip(entries, scores, strict=True))
    ham, spam = ([score for entry, score in scored if entry.label == label] for label in (HAM, SPAM))
    if not ham or not spam or (low := median(ham)) >= (high := median(spam)):
        return []
    doubts = [
        (way, entry.digest.hex(), str(entry.label), round(score, 2))
        for entry, score in scored
        if entry.act in IN_BULK
        and (way := (score - low if entry.label == HAM else high - score) / (high - low)) > _MISPLACED_FROM
    ]
    return [doubt[1:] for doubt in sorted(doubts, reverse=True)[:_MISPLACED]]
