"""A stranger's words, made such that no mail client turns any of them into a link."""

import re

from spamwatch.errors import visible

_DOT = r"(?<=[^\s.])\.(?=[^\s\d.]|\d+\.\d)|(?<=[a-z0-9])[。．｡](?=[a-z]{2})"
_LINKING = re.compile(rf"(?i){_DOT}|(?<=[a-z]):(?=\S)|\\(?=\\)")


def defanged(text: str, most: int) -> str:
    """On one line, and with `example[.]com` for `example.com`."""
    text = visible(" ".join(text.split()))
    return _LINKING.sub(r"[\g<0>]", text if len(text) <= most else text[:most] + "…")
