"""What the user's good mail tells of senders: which servers' word counts, and which names belong to which addresses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from heapq import nlargest

from spamwatch.labels import HAM
from spamwatch.mail.identity import Identity
from spamwatch.rules.correspondents import SEVERAL
from spamwatch.rules.labels import Entry

type Names = Mapping[str, Sequence[int]]  # by the hash of a name, as JSON's keys have it: the senders that use it

_LATEST = 100  # messages
_MOST_NAMES = 500
_MOST_ADDRESSES = 3  # a name with more, such as Support, is nobody's


def own_servers(entries: Sequence[Entry]) -> list[int]:
    """The names that often top the Authentication-Results of the latest good mail.

    A server that writes that header writes it on all mail. So where most mail has none of these, they are others'.
    """
    latest = nlargest(_LATEST, (e for e in entries if e.label == HAM), key=lambda entry: (entry.read_on, entry.time))
    counts = Counter(entry.server for entry in latest if entry.server)
    often = {server: count for server, count in counts.items() if 10 * count >= len(latest)}
    return sorted(often) if 2 * sum(often.values()) > len(latest) else []


def as_believed(identity: Identity, servers: Collection[int]) -> Identity:
    """Only the user's own server's pass outweighs a failure.

    Where no server is known, a pass can only spare a correspondent the suspicion of having stopped authenticating.
    """
    passes = identity.authenticated and identity.server in servers
    return identity._replace(
        authenticated=passes if servers else identity.authenticated, forged=identity.forged and not passes
    )


def known_names(entries: Sequence[Entry]) -> dict[str, list[int]]:
    """Each name that is on several good messages from one address, and the addresses that have used it more than once.

    So a name's first good message from a new address is an example of ham that borrows it.
    """
    senders: dict[int, Counter[int]] = defaultdict(Counter)
    for entry in entries:
        if entry.label == HAM and entry.name and entry.sender:
            senders[entry.name][entry.sender] += 1
    known = [name for name, used in senders.items() if max(used.values()) >= SEVERAL and len(used) <= _MOST_ADDRESSES]
    return {
        str(name): sorted(sender for sender, count in senders[name].items() if count > 1)
        for name in nlargest(_MOST_NAMES, known, key=lambda name: (senders[name].total(), name))
    }


def borrows_a_name(name: int, sender: int, names: Names) -> bool:
    return bool(sender) and sender not in names.get(str(name), [sender])
