"""The site model has no ledger: it is whatever the operator's folders hold now."""

from hashlib import sha256
from heapq import heappush, heappushpop

from spamwatch.batch.reader import Progress, no_progress, read_sources
from spamwatch.config.settings import Config
from spamwatch.labels import HAM, LABELS, SPAM
from spamwatch.mail import TOKENIZER
from spamwatch.mailbox.mailbox import Site
from spamwatch.mailbox.model import build
from spamwatch.mailbox.retrain import Report
from spamwatch.rules.examples import MAX_EXAMPLES
from spamwatch.rules.labels import Act, Entry
from spamwatch.rules.roles import imported_label
from spamwatch.stores.forms import INDEX
from spamwatch.stores.imports import named_sources


def retrain_site(config: Config, progress: Progress = no_progress) -> Report:
    paths = {HAM: config.site_ham, SPAM: config.site_spam}
    sources = {label: named_sources(list(map(str, paths[label]))) for label in LABELS}
    mark = sha256(repr((TOKENIZER, sources)).encode()).hexdigest()
    file = Site(config).model_file
    if (model := file.current()) and model.summary.mark == mark:
        return Report(model.summary, retrained=False)
    left: list[str] = []
    newest: dict[str, list[tuple[float, bytes, bytes]]] = {HAM: [], SPAM: []}
    for given in LABELS:
        progress(0, len(sources[given]))
        for batch in read_sources(sources[given]):
            for source, _, role, reading in batch.named:
                if label := imported_label(given, role):
                    push = heappush if len(newest[label]) < MAX_EXAMPLES else heappushpop
                    push(newest[label], (source.mtime, reading.identity.digest, reading.tokens_as(label)))
            left += [f"{source.path}: {why.cause}" for source, why in batch.skipped if why != INDEX]
            progress(len({named.source for named in batch.named}), 0)
    examples = {
        digest: (Entry(digest, label, Act.BULK, label, 0), tokens, TOKENIZER)
        for label in (SPAM, HAM)  # what is in both is ham
        for _, digest, tokens in newest[label]
    }
    model = build(sorted(examples.values()), mark)
    file.save(model)
    return Report(model.summary, retrained=True, left=left)
