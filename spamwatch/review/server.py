"""Serving the page on loopback, to whoever has its link.

The secret is in the path. A cookie would be sent to every other port of this machine too.
"""

import logging
import secrets
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress

from spamwatch.config.settings import Config
from spamwatch.errors import SpamwatchError, describe
from spamwatch.log import log
from spamwatch.mailbox.inventory import find_mailboxes, why_no_mailbox
from spamwatch.mailbox.retrain import refresh_model
from spamwatch.review.pages import make_app

_RETRAIN_AFTER = 3.0  # seconds without another mark


def serve(config: Config, wanted: str | None, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    if not (mailboxes := find_mailboxes(config, wanted)):
        raise SpamwatchError(why_no_mailbox(config))
    timers: dict[str, threading.Timer] = {}

    def retrain(name: str) -> None:
        try:
            [mailbox] = find_mailboxes(config, name)
            with mailbox.open() as box:
                refresh_model(box)
        except (OSError, SpamwatchError) as error:
            log(f"cannot retrain: {describe(error)}", mailbox=name)

    def retrain_soon(name: str) -> None:
        if name in timers:
            timers[name].cancel()
        timers[name] = threading.Timer(_RETRAIN_AFTER, retrain, [name])
        timers[name].daemon = False  # so that it still runs if we are stopped
        timers[name].start()

    secret = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:  # with one thread, since a ledger belongs to the one that opened it
        server = waitress.create_server(
            _behind(secret, make_app(mailboxes, retrain_soon)),
            host="127.0.0.1",
            port=port,
            threads=1,
            max_request_body_size=1 << 20,
        )
    except OSError as error:
        raise SpamwatchError(f"cannot serve on port {port}: {error.strerror}") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce(f"http://127.0.0.1:{server.effective_port}/{secret}/")
        server.run()


def _behind(secret: str, app: WSGIApplication) -> WSGIApplication:
    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        given, slash, rest = environ["PATH_INFO"][1:].partition("/")
        is_ours = environ.get("HTTP_HOST", "").partition(":")[0] in ("127.0.0.1", "localhost")
        if not is_ours or not secrets.compare_digest(given.encode(), secret.encode()):
            start_response("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Use the link that `spamwatch review` printed.\n"]
        return app(environ | {"SCRIPT_NAME": f"/{secret}", "PATH_INFO": slash + rest}, start_response)

    return guarded
