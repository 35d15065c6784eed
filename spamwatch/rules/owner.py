"""Whether a ledger belongs to a mailbox. Users share list mail and spam, so some mail in common proves nothing."""

from collections.abc import Mapping

from spamwatch.rules.places import Delivery
from spamwatch.rules.roles import Role

TELLING = 10  # messages; two people may share all of a smaller inbox


def is_same_mailbox(had: Mapping[Delivery, Role], has: Mapping[Delivery, int], known: int) -> bool:
    """Most of what the ledger's mailbox `had` must be there. A move to another server may leave out Junk and Trash.

    `has` is a sample of the mailbox, with the number of messages that each stands for. The ledger knows of `known`
    messages, the deleted ones included.
    """
    kept = [delivery for delivery, role in had.items() if role not in (Role.JUNK, Role.TRASH)]
    for deliveries in (kept, list(had)):
        found = sum(has.get(delivery, 0) for delivery in deliveries)
        if found > len(deliveries) / 2 and found >= min(TELLING, known / 2):
            return True
    return False
