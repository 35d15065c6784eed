"""Bytes to message to tokens. Pure: no disk, no clock, and no input raises."""

MAX_SIZE = 100 * 1024 * 1024  # bytes of one message that are read
DIGESTED = 64 * 1024  # bytes of the body that the digest covers, so that attachments need no download
TOKENIZER = 3  # the version of the tokens
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
