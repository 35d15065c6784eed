import random
from math import inf

import numpy as np
import pytest
from support import letter

from spamwatch.bag import Bag
from spamwatch.bayes.cut import choose_cut
from spamwatch.bayes.metrics import Outcome
from spamwatch.bayes.model import Weights
from spamwatch.bayes.numbering import number_tokens
from spamwatch.bayes.training import Example, train
from spamwatch.labels import Strength
from spamwatch.mail.message import parse
from spamwatch.mail.tokens import tokenize

VOCABULARY = np.random.default_rng(0).integers(0, 2**32, 3000, np.uint32)


def bag(tokens):
    return Bag(tokens, (len(tokens), 0, 0))


def message(chance, is_spam):
    """Words that both classes use, words of its own class, and a few that nobody else uses."""
    own = range(1000, 1300) if is_spam else range(2000, 2300)
    known = VOCABULARY[chance.sample(range(1000), 50) + chance.sample(own, 25)]
    return bag(np.concatenate([known, np.array([chance.getrandbits(32) for _ in range(25)], np.uint32)]))


def examples(chance, count):
    return [Example(message(chance, is_spam), is_spam) for is_spam in [False, True] * count]


def test_wrong_labels_do_little_harm_and_are_found():
    chance = random.Random(1)
    known = examples(chance, 300)
    known[:18] = [example._replace(is_spam=not example.is_spam) for example in known[:18]]
    trained = train(known)
    ham, spam = (trained.weights.score([message(chance, side) for _ in range(200)]) for side in (False, True))
    outcome = Outcome(ham, spam, trained.cut)
    assert (outcome.ham_junked, outcome.roc_error) == (0, 0)
    assert outcome.spam_missed < 40
    wrongness = np.where([example.is_spam for example in known], -trained.held_out, trained.held_out)
    assert set(wrongness.argsort()[-18:]) == set(range(18))


@pytest.mark.parametrize("is_spam", [True, False])
def test_a_correction_carries_over_to_near_copies_alone(is_spam):
    chance = random.Random(2)
    odd = message(chance, not is_spam)
    trained = train([*examples(chance, 300), Example(odd, is_spam, Strength.INSISTED)])
    near_copy = bag(np.concatenate([odd.tokens[8:], message(chance, not is_spam).tokens[:8]]))
    assert (trained.weights.score([near_copy])[0] >= trained.cut) == is_spam
    others = trained.weights.score([message(chance, False) for _ in range(100)])
    assert others.max() < trained.cut


def test_the_cut_rises_as_ham_gets_scarce_or_spammy():
    def cut(ham, spam, score=-4):
        return choose_cut(np.full(ham, score), np.ones(ham), np.ones(spam))

    assert cut(19, 500) == cut(500, 9) == inf
    assert cut(2000, 2000) < cut(100, 100) < cut(25, 25) < cut(25, 500)
    assert cut(2000, 2000, score=1) > cut(2000, 2000)


def test_no_examples_give_a_model_that_junks_nothing():
    trained = train([])
    assert (trained.cut, trained.weights.score([bag(VOCABULARY)])[0]) == (inf, 0)


@pytest.mark.parametrize("seed", range(6))
def test_the_table_agrees_with_a_dictionary(seed):
    chance = np.random.default_rng(seed)
    span = 2**32 if seed % 2 else 5000  # spread out, or all in one cluster
    ends = np.array([0, 2**32 - 1][: seed % 3], np.uint32)
    tokens = np.unique(np.concatenate([chance.integers(0, span, 10**seed // 30, np.uint32), ends]))
    values = chance.normal(size=len(tokens)).astype(np.float32)
    asked = np.concatenate([tokens, chance.integers(0, span, 2000, np.uint32), np.array([0, 2**32 - 1], np.uint32)])
    expected = dict(zip(tokens.tolist(), values.tolist(), strict=True))
    assert Weights.build(tokens, values).of(asked).tolist() == [expected.get(token, 0) for token in asked.tolist()]


@pytest.mark.parametrize("span", [50, 2**20, 2**32])
def test_numbering_gives_each_token_one_number(span):
    chance = np.random.default_rng(span)
    messages = [chance.integers(0, span, size, np.uint32) for size in (0, 1, 70_000, 300)]
    vocabulary, rows = number_tokens(messages)
    assert len(set(vocabulary.tolist())) == len(vocabulary)
    assert [vocabulary[row].tolist() for row in rows] == [tokens.tolist() for tokens in messages]


def test_ranking_error_counts_a_tie_as_half():
    assert Outcome(np.array([0.0, 2.0]), np.array([2.0, 3.0]), 1).roc_error == 12.5


@pytest.mark.parametrize("wrong_side", [False, True])
def test_one_wrong_label_cannot_mute_a_whole_class_wherever_it_falls(wrong_side):
    def tokens(kind, seeds):
        return tokenize([parse(letter(kind, seed)) for seed in seeds])

    sides = {False: tokens("ham", range(25)), True: tokens("spam", range(25))}
    [astray] = tokens("ham" if wrong_side else "spam", [99])
    ham, spam = tokens("ham", range(30, 40)), tokens("spam", range(30, 40))
    for place in range(26):
        known = [Example(row, side) for side in (wrong_side, not wrong_side) for row in sides[side]]
        known.insert(place, Example(astray, wrong_side))
        trained = train(known)
        assert trained.weights.score(ham).max() < 0 < trained.cut < trained.weights.score(spam).min()


def test_the_sender_is_heard_beside_a_thousand_words():
    chance = np.random.default_rng(1)

    def mail(is_spam):
        return Bag(np.append(chance.choice(VOCABULARY, 1000, replace=False), np.uint32(is_spam)), (1000, 0, 1))

    weights = train([Example(mail(side), side) for side in [False, True] * 50]).weights
    ham, spam = (weights.score([mail(side) for _ in range(50)]) for side in (False, True))
    assert ham.max() < 0 < spam.min()


def test_traits_that_only_the_ham_has_been_read_for_excuse_no_spam():
    """After an upgrade, the spam is often gone, and has only its old tokens."""
    chance, traits = random.Random(3), np.arange(20, dtype=np.uint32)

    def with_traits(old):
        return Bag(np.append(old.tokens, traits), (len(old.tokens), 0, 20))

    known = [
        e._replace(bag=e.bag._replace(has_views=False) if e.is_spam else with_traits(e.bag))
        for e in examples(chance, 100)
    ]
    trained = train(known)
    assert (trained.weights.score([with_traits(message(chance, True)) for _ in range(100)]) > trained.cut).sum() > 90


@pytest.mark.parametrize("seed", range(3))
def test_a_bag_comes_back_from_storage_as_it_was(seed):
    chance = np.random.default_rng(seed)
    for _ in range(300):
        sizes = tuple(chance.choice([0, 1, 67, 199, 200, 3000], 3).tolist())
        low, high = [(0, 2**32), (0, 9), (2**32 - 9, 2**32)][chance.integers(3)]
        tokens = np.concatenate([np.sort(chance.integers(low, high, size, np.uint32)) for size in sizes])
        bag = Bag.from_stored(stored := Bag(tokens, sizes).stored())
        assert (bag.tokens.tolist(), bag.sizes) == (tokens.tolist(), sizes)
        assert len(stored) <= 12 + len(tokens) * (4 if len(tokens) < 1000 else 3.25)
