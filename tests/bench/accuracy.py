"""Measure spamwatch's errors beside bogofilter's, through their command lines.

usage: accuracy.py PART CORPUS...

PART is `lives`, `feedback`, `young`, `small`, `cold`, `copies` or `misplaced`. A CORPUS is a folder with ham/ and
spam/, or with an index.tsv (label, tab, path) in order of arrival.
docs/figures.md describes each part.
"""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from rig import Home, load_corpus, row

from spamwatch.batch.reader import read_one
from spamwatch.bayes.metrics import Outcome

OTHER = {"ham": "spam", "spam": "ham"}


class Ours:
    def __init__(self, root):
        self.home = Home(root / "home")

    def judge(self, paths):
        rows = map(json.loads, self.home.output("classify", "--json", *paths).splitlines())
        return [(row["score"], row["verdict"] == "spam") for row in rows]

    def learn(self, labelled):
        for label, path in labelled:
            (self.home.path / label / path.name).hardlink_to(path)
        self.home.output("retrain")

    def live_with(self, paths, corrections):
        """File the mail, and then let the user move some of it."""
        for path in paths:
            (self.home.path / "inbox" / path.name).hardlink_to(path)
        self.home.output("run", "--once")
        for label, path in corrections:
            if (filed := self.home.path / OTHER[label] / path.name).exists():
                filed.rename(self.home.path / label / path.name)
        self.home.output("retrain")


class Bogofilter:
    def __init__(self, root):
        self.wordlist = root / "wordlist"

    def call(self, flag, paths):
        command = ["bogofilter", "-C", "-d", self.wordlist, "-b", flag]
        return subprocess.run(command, input="\n".join(map(str, paths)), capture_output=True, text=True).stdout

    def judge(self, paths):
        scores = [float(line.split()[-1]) for line in self.call("-TT", paths).splitlines()]
        return [(score, score >= 0.99) for score in scores]

    def learn(self, labelled):
        self.call("-n", [path for label, path in labelled if label == "ham"])
        self.call("-s", [path for label, path in labelled if label == "spam"])

    def live_with(self, paths, corrections):
        self.learn(corrections)


def errors(results):
    """(1-ROCA)% and the mistakes among (label, score, junked) results."""
    ham, spam = ([result[1:] for result in results if result[0] == label] for label in OTHER)
    ranking = Outcome(np.array(ham)[:, 0], np.array(spam)[:, 0], 0).roc_error
    junked, missed = sum(j for _, j in ham), sum(not j for _, j in spam)
    return f"{ranking:.3f}, junked {junked}/{len(ham)} ({junked / len(ham):.2%}), missed {missed}/{len(spam)}"


def judged(mail_filter, mail):
    return [(label, *result) for (label, _), result in zip(mail, mail_filter.judge([p for _, p in mail]), strict=True)]


def feedback(mail, fresh):
    conditions = {"all labels right": (0, None), "3% wrong": (0.03, None), "corrects half": (0, 0.5), "none": (0, 0)}
    for title, (noise, corrects) in conditions.items():
        chance = random.Random(1)
        told = [(OTHER[label] if chance.random() < noise else label, path) for label, path in mail]
        noticed = {path for _, path in mail if chance.random() < (corrects or 0)}
        for kind in (Ours, Bogofilter):
            mail_filter, results = kind(fresh()), []
            mail_filter.learn(told[:250])
            for start in range(250, len(mail), 250):
                block = mail[start : start + 250]
                results += (verdicts := judged(mail_filter, block))
                if corrects is None:
                    mail_filter.learn(told[start : start + 250])
                else:
                    wrong = [
                        m for m, (label, _, junked) in zip(block, verdicts, strict=True) if junked != (label == "spam")
                    ]
                    mail_filter.live_with([path for _, path in block], [m for m in wrong if m[1] in noticed])
            row(f"{title}: {kind.__name__}", errors(results))


def lives(mail, fresh):
    """Eight weeks in a Maildir behind another filter, played by bogofilter, which junks the easiest spam."""
    ham, spam = ([path for label, path in mail if label == side] for side in OTHER)
    provider, old = Bogofilter(fresh()), min(1000, len(ham) - 1100)
    provider.learn([("ham", path) for path in ham[-300:]] + [("spam", path) for path in spam[-300:]])

    def spammiest(paths, share):
        return {path for _, path in sorted(zip(provider.judge(paths), paths, strict=True))[-int(share * len(paths)) :]}

    users = {
        "deletes missed spam": (".Trash", 0.01, 0),
        "drags it to Junk": (".Junk", 0.01, 0),
        "deletes it, and half the good mail unread": (".Trash", 0.01, 0.5),
        "deletes it, and a fifth of Junk is good": (".Trash", 0.1125, 0),
    }
    for title, (missed_spam_goes_to, wrongly_junked, deleted_unread) in users.items():
        junked = spammiest(ham[old : old + 800], wrongly_junked) | spammiest(spam[30:510], 0.75)
        root, chance, results = fresh(), random.Random(1), {"ham": [], "spam": []}
        for folder in ("", ".Junk", ".Trash"):
            for part in ("cur", "new", "tmp"):
                (root / "mail" / folder / part).mkdir(parents=True)
        for path in ham[:old] + spam[:30]:
            shutil.copyfile(path, root / "mail/cur" / f"{path.name}:2,S")
        home = Home(root / "home", "--maildir", root / "mail")
        for week in range(8):
            arrived = {"ham": ham[old + 100 * week :][:100], "spam": spam[30 + 60 * week :][:60]}
            for path in arrived["ham"] + arrived["spam"]:
                shutil.copyfile(path, root / "mail" / (".Junk/new" if path in junked else "new") / path.name)
            home.output("run", "--once")
            for label, paths in arrived.items():
                for left in (root / "mail/new" / path.name for path in paths if path not in junked):
                    results[label].append(not left.exists())
                    if left.exists() and label == "ham" and chance.random() < deleted_unread:
                        left.unlink()
                    elif left.exists():
                        left.rename(root / "mail" / (missed_spam_goes_to * (label == "spam")) / f"cur/{left.name}:2,S")
        counts = [number for label in ("spam", "ham") for number in (sum(results[label]), len(results[label]))]
        row(title, "caught {} of {}, junked {} of {}".format(*counts))


def young(mail, fresh):
    for kind in (Ours, Bogofilter):
        results = []
        for first in range(0, len(mail) - 250, 500):
            mail_filter, own = kind(fresh()), mail[first : first + 500]
            for start in range(50, len(own), 50):
                mail_filter.learn(own[start - 50 : start])
                results += judged(mail_filter, own[start : start + 50])
        row(f"a user's first 500: {kind.__name__}", errors(results))


def small(mail, fresh):
    for ham, spam in ((5, 5), (25, 25), (25, 500), (100, 500), (200, 100)):
        known = [m for m in mail if m[0] == "ham"][:ham] + [m for m in mail if m[0] == "spam"][:spam]
        ours = Ours(fresh())
        ours.learn(known)
        row(f"{ham} ham and {spam} spam", errors(judged(ours, sorted(set(mail) - set(known)))))


def cold(mail, fresh):
    ours, results = Ours(fresh()), []
    for start in range(0, len(mail), 100):
        block = mail[start : start + 100]
        results += judged(ours, block)
        ours.live_with([path for _, path in block], [m for m in block if m[0] == "spam"])
    row("messages 501 to 1,000", errors(results[500:1000]))
    row("all after the first 500", errors(results[500:]))


def near_copy(raw, chance):
    """Another recipient, date and Message-ID, and up to five other words."""
    head, gap, body = raw.partition(b"\n\n")
    for name, value in (
        (b"To", b"someone@example.net"),
        (b"Date", b"4 Jan 2027 10:00"),
        (b"Message-Id", b"<1@example.net>"),
    ):
        head = re.sub(rb"(?im)^%s:.*(\n[ \t].*)*" % name, name + b": " + value, head)
    pieces = re.split(rb"((?<= )[a-z]{3,}(?= ))", body)
    for index in chance.sample(range(1, len(pieces), 2), min(5, len(pieces) // 10)):
        pieces[index] = bytes(chance.choices(b"abcdefghijklmnopqrstuvwxyz", k=6))
    return head + gap + b"".join(pieces) + b"\nps\n"


def copies(mail, fresh):
    """Real mistakes are too few, so the user also reverses right verdicts, which is the harder case."""
    root, chance = fresh(), random.Random(1)
    ours = Ours(root)
    ours.learn(mail[:5000])
    verdicts = list(zip(mail[5000:], judged(ours, mail[5000:]), strict=True))
    wrong = [m for m, (label, _, junked) in verdicts if junked != (label == "spam")][:40]
    reversals = [(OTHER[label], path) for (label, path), (_, _, junked) in verdicts if junked == (label == "spam")]
    for title, trials in (("real mistakes", wrong), ("reversed verdicts", chance.sample(reversals, 40))):
        followed = 0
        for label, path in trials:
            ours.live_with([path], [(label, path)])
            (root / "near").write_bytes(near_copy(path.read_bytes(), chance))
            followed += ours.judge([root / "near"])[0][1] == (label == "spam")
            ours.home.output("forget", path)
        row(title, f"{followed} of {len(trials)} near copies followed")


def misplaced(mail, fresh):
    """Spam that was left among the ham, as in an inbox that was never tidied."""
    for seed in range(3):
        chance, ours = random.Random(seed), Ours(fresh())
        ham, spam = ([path for label, path in mail if label == side] for side in OTHER)
        ham, spam = chance.sample(ham, 300), chance.sample(spam, 130)
        ours.learn([("ham", path) for path in ham + spam[:30]] + [("spam", path) for path in spam[30:]])
        left = {read_one(path.read_bytes()).identity.digest.hex()[:12] for path in spam[:30]}
        named = [json.loads(line)["id"] for line in ours.home.output("history", "--misplaced", "--json").splitlines()]
        row("30 spam among 300 ham", f"{len(left.intersection(named))} of them among {len(named)} named")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lives, feedback, young, small, cold, copies, misplaced)}
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    for corpus in sys.argv[2:]:
        print(Path(corpus).name)
        with TemporaryDirectory() as folder:
            mail = []
            for number, (label, raw) in enumerate(load_corpus(corpus)):
                mail.append((label, Path(folder, f"{number:06}.eml")))
                mail[-1][1].write_bytes(raw)
            parts[sys.argv[1]](mail, lambda folder=folder: Path(mkdtemp(dir=folder)))
