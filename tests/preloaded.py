"""What `commands` imports before it forks."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import commands  # noqa: F401

import spamwatch.bayes.training
import spamwatch.cli
import spamwatch.daemon.loop
import spamwatch.daemon.once
import spamwatch.mail.html
import spamwatch.mailbox.startup
import spamwatch.stores.imap.connection  # noqa: F401
from spamwatch.batch.reader import load_reader

load_reader()
