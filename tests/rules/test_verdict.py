"""From a score to a verdict."""

import pytest
from support import letter

from spamwatch.mail.message import parse
from spamwatch.rules.verdict import Policy, judge


@pytest.mark.parametrize(("is_reply", "verdict"), [(False, "spam"), (True, "ham"), (None, "unsure")])
def test_what_may_be_a_reply_to_the_user_is_not_junked(is_reply, verdict):
    assert judge(parse(letter("spam")).identity, 9, Policy(2), None, is_reply=is_reply).verdict == verdict
