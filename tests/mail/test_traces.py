import pytest
from support import letter

from spamwatch.mail.message import parse
from spamwatch.mail.tokens import spell_out


def tokens(**headers):
    message = parse(letter("spam", 1, **{"Subject": "Re: cheap pills"} | headers))
    return set(spell_out(message)), message.identity.flagged


@pytest.mark.parametrize(
    "tag",
    [
        "*****SPAM*****",
        "[SPAM]",
        "{Spam?}",
        "[Possible Spam (7.2)]",
        "**SPAM**",
        "SPAM:",
        "【疑似垃圾邮件】",
        "+++ Junk 99% +++",
        "[BULK] [spam]",
    ],
)
def test_a_tag_in_the_subject_is_no_evidence(tag):
    assert tokens(Subject=f"{tag} Re: cheap pills") == tokens(Subject=f"Re: {tag} cheap pills") == (tokens()[0], True)


@pytest.mark.parametrize(
    "subject", ["[lunch-club] notes", "Spam on toast", "(bulk order) flour", "[SpamAssassin-talk] hi"]
)
def test_other_subjects_keep_their_words(subject):
    assert not tokens(Subject=subject)[1]


@pytest.mark.parametrize(
    ("name", "value", "flagged"),
    [
        ("X_Spam", "Yes", True),
        ("X_Spam_Status", "No, score=1", False),
        ("X_Bogosity", "Spam, tests=bogofilter", True),
        ("X_MS_Exchange_Organization_SCL", "6", True),
        ("X_Barracuda_Spam_Score", "0.50", False),
        ("X_Spam_Checker_Version", "SpamAssassin 4.0.0", False),
        ("X_Spam_Score", "-5", False),
        ("X_Rspamd_Action", "add header", True),
        ("X_Rspamd_Action", "no action", False),
        ("X_Forefront_Antispam_Report", "CIP:192.0.2.1;SFV:SPM;", True),
        ("X_Forefront_Antispam_Report", "SCL:1;SFV:NSPM;", False),
        ("X_Virus_Scanned", "amavisd-new", False),
    ],
)
def test_a_filters_header_is_no_evidence(name, value, flagged):
    assert tokens(**{name: value}) == (tokens()[0], flagged)
