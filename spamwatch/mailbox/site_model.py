"""The site model has no ledger: it is whatever the operator's folders hold now."""

from hashlib import sha256

from spamwatch.batch.reader import Progress, no_progress, read_sources
from spamwatch.config.settings import Config
from spamwatch.labels import HAM, LABELS, SPAM
from spamwatch.mail import TOKENIZER
from spamwatch.mailbox.mailbox import Site
from spamwatch.mailbox.model import build
from spamwatch.mailbox.retrain import Report
from spamwatch.rules.examples import MAX_EXAMPLES, pools, surplus
from spamwatch.rules.labels import Act, Entry
from spamwatch.rules.roles import imported_label
from spamwatch.stores.forms import INDEX
from spamwatch.stores.imports import named_sources
lazy from spamwatch.bag import Bag
lazy from spamwatch.bayes.novelty import repetitions


def retrain_site(config: Config, progress: Progress = no_progress) -> Report:
    paths = {HAM: config.site_ham, SPAM: config.site_spam}
    sources = {label: named_sources(list(map(str, paths[label]))) for label in LABELS}
    mark = sha256(repr((TOKENIZER, sources)).encode()).hexdigest()
    file = Site(config).model_file
    if (model := file.current()) and model.summary.mark == mark:
        return Report(model.summary, retrained=False)
    left: list[str] = []
    read: dict[bytes, tuple[Entry, bytes]] = {}
    for given in (SPAM, HAM):  # what is in both is ham
        progress(0, len(sources[given]))
        for batch in read_sources(sources[given]):
            for source, _, role, reading in batch.named:
                if (label := imported_label(given, role)) and not reading.identity.is_test:
                    digest = reading.identity.digest
                    read[digest] = Entry(digest, label, Act.BULK, label, source.mtime), reading.tokens_as(label)
            left += [f"{source.path}: {why.cause}" for source, why in batch.skipped if why != INDEX]
            progress(len({named.source for named in batch.named}), 0)
            if len(read) > 4 * MAX_EXAMPLES:
                _trim(read)
    _trim(read)
    model = build([(*read[digest], TOKENIZER) for digest in sorted(read)], mark)
    file.save(model)
    return Report(model.summary, retrained=True, left=left)


def _trim(read: dict[bytes, tuple[Entry, bytes]]) -> None:
    for group, room in pools([(entry, len(tokens)) for entry, tokens in read.values()]):
        for digest in surplus(group, repetitions(Bag.from_stored(read[entry.digest][1]) for entry, _ in group), room):
            del read[digest]
