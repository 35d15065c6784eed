"""The mail that a mailbox's user has labelled, for `evaluate`."""

from collections.abc import Iterable, Iterator

from spamwatch.batch.evaluation import Sample, sample_sources, samples_of
from spamwatch.batch.workers import spread
from spamwatch.labels import Label
from spamwatch.mailbox.follow.folders import current_folders
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.examples import MAX_EXAMPLES
from spamwatch.stores.imports import find_sources
from spamwatch.stores.store import Fetched, Obstacle, Skipped

_BATCH = 128


class LabelledMail:
    def __init__(self, box: OpenMailbox) -> None:
        self.own_verdicts = 0  # left out, since they would only measure the filter against itself
        self._box = box

    def samples(self, label: Label) -> Iterator[Sample]:
        for batch in self._batches(label):
            entries = self._box.ledger.labels.of([sample.digest for sample in batch])
            for sample in batch:
                if not (entry := entries.get(sample.digest)) or (entry.is_label and entry.label == label):
                    yield sample
                else:
                    self.own_verdicts += not entry.is_label

    def _batches(self, label: Label) -> Iterator[list[Sample]]:
        store = self._box.store
        for folder in (folder for folder in current_folders(self._box) if folder.side == label):
            names = sorted(store.names(folder.name).values())[-MAX_EXAMPLES * store.is_remote :]
            jobs = (store.fetch(folder.name, names[start : start + _BATCH]) for start in range(0, len(names), _BATCH))
            for samples, mboxes in map(_read, jobs) if store.is_remote else spread(_read, jobs):
                yield samples
                for name in mboxes:
                    yield list(sample_sources(list(find_sources(store.address(folder.name, name))), label))


def _read(fetched: Iterable[tuple[str, Fetched | Skipped]]) -> tuple[list[Sample], list[str]]:
    results = list(fetched)
    mboxes = [name for name, result in results if isinstance(result, Skipped) and result.obstacle is Obstacle.MBOX]
    return samples_of([result.data for _, result in results if isinstance(result, Fetched)]), mboxes
