"""The command line: arguments and output, no logic. Heavy imports wait until a command needs them."""

import gc
import os
import sys

import click

from spamwatch.cli import demos, history, lists, service, setup, status, training, verdicts
from spamwatch.cli.options import complain, config_option
from spamwatch.errors import SpamwatchError, describe


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@config_option
@click.version_option(package_name="spamwatch")
def spamwatch() -> None:
    """A spam filter that watches a folder, a Maildir or an IMAP account, and learns when you move a message.

    Try `spamwatch demo mail`, or begin with `spamwatch init ann@example.org` and `spamwatch start`.
    """


for command in (
    *(setup.init, setup.login, service.start, service.stop, service.run, service.unit, status.status),
    *(history.history, history.mark, history.review, history.digest, lists.allow, lists.block),
    *(training.retrain, training.forget, training.evaluate),
    *(verdicts.classify, verdicts.explain, verdicts.filter_command),
    demos.demo,
):
    spamwatch.add_command(command)


def main(already_read: bytes = b"") -> None:
    """`already_read` is what `filter`'s shortcut has taken from standard input."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each CPU, and use none
    gc.set_threshold(50_000)  # reading makes many short-lived tuples, and hardly a cycle
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        spamwatch(prog_name="spamwatch", obj=already_read)
    except (OSError, SpamwatchError) as error:
        complain(describe(error))
        sys.exit(1)
    finally:
        gc.freeze()  # spares the exit a search of all that was imported, which is a sixth of a short command
