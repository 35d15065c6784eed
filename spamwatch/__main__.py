"""The entry point. It imports nothing until it can end quietly on Ctrl-C."""

import os
import sys


def main() -> None:
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    try:
        already_read: bytes | None = b""
        if "filter" in sys.argv:
            from spamwatch.spamd.shortcut import try_filter

            already_read = try_filter(sys.argv[1:])
        if already_read is not None:
            from spamwatch import cli

            cli.main(already_read)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
