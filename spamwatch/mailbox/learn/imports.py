"""Learning from the paths that the user names, and from an mbox in a labelled folder."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from spamwatch.batch.reader import Named, Progress, no_progress, read_sources
from spamwatch.labels import HAM, Label
from spamwatch.mailbox.learn.teacher import FEW, Taught, Teacher
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import Act, Lesson
from spamwatch.rules.places import ABSENT, State
from spamwatch.rules.roles import Folder, Role, imported_label
from spamwatch.stores.disk.directory import stamp_of
from spamwatch.stores.imports import Source, find_sources
from spamwatch.stores.store import Obstacle

_WHY_NOT = {Role.TRASH: "deleted, or in Trash", Role.SENT: "in Sent", Role.DRAFTS: "in Drafts"}


@dataclass
class Imports:
    paths: dict[bytes, str] = field(default_factory=dict)  # where each message came from
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    errors: list[str] = field(default_factory=list)


def import_sources(
    box: OpenMailbox,
    teacher: Teacher,
    label: Label,
    sources: Sequence[Source],
    result: Imports,
    progress: Progress,
    act: Act = Act.BULK,
) -> None:
    progress(0, len(sources))
    numbers: Counter[str] = Counter()
    for batch in read_sources(sources):
        examples, unconfirmed = [], _left_as_unsure(box, batch.named)
        for source, in_mbox, role, reading in batch.named:
            numbers[source.path] += 1
            name = f"{source.shown}#{numbers[source.path]}" if in_mbox else source.shown
            if label == HAM and source.below and source.path in unconfirmed:
                result.skipped[
                    "spamwatch was unsure of them, and you have not said; use `spamwatch mark` for those"
                ] += 1
            elif taught := imported_label(label, role):
                result.paths[reading.identity.digest] = name
                examples.append(
                    Taught(name, reading, Lesson(taught, act if in_mbox or source.below else Act.SINGLED), source.mtime)
                )
            else:
                result.skipped[_WHY_NOT.get(role or Role.INBOX, "kept as good mail, though given as spam")] += 1
        for source, why in batch.skipped:
            if why.obstacle is Obstacle.FAILED or not source.below:
                result.errors.append(f"{source.shown}: {why.cause}")
            else:
                result.skipped[why.cause] += 1
        with box.ledger.transaction():
            teacher.teach(examples, alone=len(sources) <= FEW and all(e.lesson.act is Act.SINGLED for e in examples))
        progress(len({named.source for named in batch.named}) + len(batch.skipped), 0)


def _left_as_unsure(box: OpenMailbox, named: Sequence[Named]) -> set[str]:
    """The paths of those that are only where they are because we did not know what to make of them."""
    entries = box.ledger.labels.of([one.reading.identity.digest for one in named]) if box.config.folders else {}
    unsure = [digest for digest, entry in entries.items() if entry.act is Act.VERDICT and entry.unsure]
    inodes = {place.stamp.inode for place in box.ledger.places.holding(unsure)} if unsure else set()
    paths = (one.source.path for one in named if one.reading.identity.digest in unsure)
    return {path for path in paths if os.path.exists(path) and stamp_of(os.stat(path)).inode in inodes}


def import_mbox(box: OpenMailbox, teacher: Teacher, folder: Folder, name: str) -> bool:
    """Tell whether all was read. An mbox that has only grown or been renamed does not undo what the user said since."""
    assert folder.side
    places, stamp = box.ledger.places, box.store.stamps(folder.name, [name]).get(name)
    earlier = [
        p for p in places.unfetched(State.GONE, [stamp.size] if stamp else []) if stamp and p.stamp.date == stamp.date
    ]
    is_renamed = bool(earlier) and box.folders()[max(earlier, key=lambda place: place.since).folder].side == folder.side
    has_grown = any(place.state not in ABSENT for place in places.at(folder.name, [name]).values())
    act, result = Act.FOUND if is_renamed or has_grown else Act.BULK, Imports()
    sources = list(find_sources(box.store.address(folder.name, name)))
    import_sources(box, teacher, folder.side, sources, result, no_progress, act)
    return not result.errors
