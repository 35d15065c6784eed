"""Taking a correction back, whether it was made at once, was made later by another process, or still waits."""

from collections import Counter
from collections.abc import Iterable, Sequence

from spamwatch.labels import HAM
from spamwatch.ledger.wishes import Wish
from spamwatch.mailbox.file.corrections import Corrected, copies_of, move_copy
from spamwatch.mailbox.follow.scan import catch_up
from spamwatch.mailbox.follow.tracker import Tracker
from spamwatch.mailbox.mailbox import OpenMailbox
from spamwatch.rules.labels import is_only_marked_since
from spamwatch.rules.places import Place, State, Via
from spamwatch.rules.roles import is_out_of_place


def undo(
    box: OpenMailbox, corrections: Sequence[Corrected], replaced: Sequence[Wish], outage: Exception | None
) -> list[str]:
    """Return why each that is not as it was stays as it is. After a fault, this can be tried again.

    `replaced` are the wishes that waited until these took their place, and now wait again.
    """
    if not box.config.folders:
        return [obstacle for done in corrections if (obstacle := _undo_one(box, done))]
    if not outage:
        catch_up(Tracker(box))
    with box.places_lock:
        waiting = {(wish.digest, wish.label) for wish in box.ledger.wishes.all()}
        ours = [done for done in corrections if (done.wish.digest, done.wish.label) in waiting]
        made = [done for done in corrections if done not in ours or _may_have_moved(box, done)]
        if made and outage:
            raise outage
        obstacles = [obstacle for done in made if (obstacle := _undo_one(box, done))]
        with box.ledger.transaction(durable=True):
            for done in ours:
                box.ledger.wishes.remove(done.wish.digest)
            for wish in replaced:
                box.ledger.wishes.put(wish._replace(time=box.ledger.labels.now()))
    return obstacles


def _may_have_moved(box: OpenMailbox, done: Corrected) -> bool:
    places = box.ledger.places.holding([done.wish.digest])
    is_open = any(place.state is State.MOVING for place in places)
    return is_open or _count_by_folder(places) != _count_by_folder(done.earlier.places)


def _count_by_folder(places: Iterable[Place]) -> Counter[str]:
    return Counter(place.folder for place in places)


def _undo_one(box: OpenMailbox, done: Corrected) -> str:
    ledger, digest, (_, entry, (tokens, tokenizer)) = box.ledger, done.wish.digest, done.earlier
    if not is_only_marked_since(entry, ledger.labels.of([digest]).get(digest), done.wish.label):
        return "you have labelled it again since, so it stays as it is"
    obstacle = _move_back(box, done) if box.config.folders else ""
    if entry:
        with ledger.transaction(durable=True):
            ledger.labels.write([(entry, tokens)], tokenizer)
            ledger.history.remove_corrections(digest, entry.time)
            ledger.labels.note_change()
    return obstacle


def _move_back(box: OpenMailbox, done: Corrected) -> str:
    """Only from where we put it: a move that someone has made since is theirs."""
    folders, copies = box.folders(), copies_of(box, done.wish.digest, ())
    left = _count_by_folder(done.earlier.places) - _count_by_folder(copy.place for copy in copies)
    origins = [folders[name] for name in sorted(left.elements()) if is_out_of_place(folders[name], done.wish.label)]
    known = {(place.folder, place.key) for place in done.earlier.places}
    new = [copy for copy in copies if (copy.place.folder, copy.place.key) not in known]
    target = done.moved_to or box.store.destination(done.wish.label)  # which another process may have moved it to
    ours = [copy for copy in new if copy.folder.name == target.name or copy.place.via is Via.FILING]
    for origin, copy in zip(origins, ours, strict=False):
        move_copy(box, copy, origin if origin.exists else box.store.destination(origin.side or HAM))
    if len(ours) >= len(origins) and (origins or not left):
        return ""
    if copies:
        return f"it has since been moved to {(new or copies)[0].folder.title}, and stays there; its mark is taken back"
    return "it has since been deleted; its mark is taken back"
