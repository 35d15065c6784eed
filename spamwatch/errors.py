"""The errors that users see, and how strangers' text is shown."""

lazy import re


class SpamwatchError(Exception):
    """A fault that the user can mend. Its text names the file, the cause and the next step, on one line."""


class LedgerError(SpamwatchError):
    """The ledger is damaged or too new. Nothing may be written to it, and so no mail may move."""


class OutageError(SpamwatchError):
    """The ledger cannot be used for now: its database is away, or its disk is full. Lessons must wait."""


class ReadOnlyError(OutageError):
    """The database answers, but takes no writes."""


class UnreadableError(SpamwatchError):
    """A message overran or killed its reader, and would again."""


class UnknownIdError(SpamwatchError):
    """No one message has this ID."""


class LoginRefusedError(SpamwatchError):
    """Trying again soon would only get the account locked."""


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on: control codes, line breaks, direction marks, stray bytes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else c.encode("unicode_escape").decode() for c in text)


def visible(text: str) -> str:
    """For a page or a mail client, where joiners and direction marks are spelling.

    Control codes go, and so do the overrides and isolates with which a sender could reorder the text around their own.
    """
    text = re.sub("[\u202d\u202e\u2066-\u2069]", "", text)
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", "\ufffd", text)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, SpamwatchError) else f"{type(error).__name__}: {error}"
