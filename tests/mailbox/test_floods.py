"""No flood of one kind of mail, and no order of labels, makes it junk ordinary good mail."""

import random
from contextlib import closing

import pytest

from spamwatch.batch.reader import weigh
from spamwatch.ledger.ledger import Ledger
from spamwatch.ledger.models import ModelFile
from spamwatch.mail.message import parse
from spamwatch.mailbox.learn.teacher import Taught, Teacher
from spamwatch.mailbox.model import update_model
from spamwatch.rules import examples
from spamwatch.rules.labels import Act, Lesson
from spamwatch.rules.places import DAY, Place, Stamp, State, Via

WORDS = [f"w{number}x" for number in range(3000)]
COMMONNESS = [1 / (rank + 1) for rank in range(3000)]


def ordinary(chance, label):
    """Both labels share most of their words, and each has favourites of its own."""
    favourites = WORDS[100:400] if label == "ham" else WORDS[400:700]
    text = " ".join(chance.choices(WORDS, COMMONNESS, k=50) + chance.choices(favourites, k=25))
    return parse(
        f"From: {chance.random()}@{chance.choice(favourites)}.example\nSubject: {text[-30:]}\n\n{text}".encode()
    )


def flood(chance, count):
    """Like notices, from one address or from many."""
    text, senders = " ".join(chance.choices(WORDS, COMMONNESS, k=chance.choice([3, 40]))), chance.choice([1, 900])
    return [parse(f"From: n{n % senders}@forge.example\nSubject: job {n}\n\n{text}".encode()) for n in range(count)]


@pytest.mark.parametrize("seed", range(8))
def test_ordinary_good_mail_is_kept_and_spam_is_still_caught(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 400)
    chance = random.Random(seed)
    batches = [(label, [ordinary(chance, label) for _ in range(50)]) for label in ("ham", "ham", "spam", "spam")]
    chance.shuffle(batches)
    batches.insert(4 if seed < 4 else chance.randrange(4), (("ham", "spam")[seed % 2], flood(chance, 900)))
    good, file = [ordinary(chance, "ham") for _ in range(200)], ModelFile(tmp_path / "model")
    with closing(Ledger(tmp_path, writable=True)) as ledger:
        for label, messages in batches:
            act = chance.choice([Act.BULK, Act.FOUND, Act.FILTERED if label == "spam" else Act.GUESSED])
            with ledger.transaction():
                Teacher(ledger).teach([Taught("", one, Lesson(label, act)) for one in weigh(messages, None)])
            update_model(ledger, file)
            model = file.current()
            assert sum(reading.score >= model.summary.cut for reading in weigh(good, model)) <= 2
    spam = weigh([ordinary(chance, "spam") for _ in range(100)], model)
    assert sum(reading.score >= model.summary.cut for reading in spam) >= 70


def test_set_up_samples_across_folders_years_and_sizes():
    def some(folder, days_ago, size, count):
        stamps = (Stamp(size, (20_000 - days_ago) * DAY + number, 0) for number in range(count))
        return [Place(folder, "", str(stamp), State.UNFETCHED, Via.SET_UP, stamp, 0) for stamp in stamps]

    letters = some("INBOX", 9, 5000, 20) + some("INBOX", 900, 200, 20) + some("Family", 9, 200, 20)
    assert set(letters) < examples.worth_fetching(letters + some("INBOX", 0, 200, 5000), 100)
