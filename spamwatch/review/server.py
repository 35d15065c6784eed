"""Serving the page on loopback, to whoever has its link.

The secret is in the path. A cookie would be sent to every other port of this machine too.
"""

import logging
import secrets
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress

from spamwatch.errors import SpamwatchError
from spamwatch.review.mailboxes import Mailboxes
from spamwatch.review.pages import make_app


def serve(config: Path, wanted: str | None, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    mailboxes = Mailboxes(config, wanted)
    secret = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = waitress.create_server(
            _behind(secret, make_app(mailboxes)),
            host="127.0.0.1",
            port=port,
            threads=8,
            max_request_body_size=1 << 20,
        )
    except OSError as error:
        raise SpamwatchError(f"cannot serve on port {port}: {error.strerror}") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce(f"http://127.0.0.1:{server.effective_port}/{secret}/")
        server.run()
    for visited in mailboxes.visited.values():
        visited.worker.retrain_if_needed()


def _behind(secret: str, app: WSGIApplication) -> WSGIApplication:
    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        given, slash, rest = environ["PATH_INFO"][1:].partition("/")
        is_ours = environ.get("HTTP_HOST", "").partition(":")[0] in ("127.0.0.1", "localhost")
        if not is_ours or not secrets.compare_digest(given.encode(), secret.encode()):
            start_response("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Use the link that `spamwatch review` printed.\n"]
        return app(environ | {"SCRIPT_NAME": f"/{secret}", "PATH_INFO": slash + rest}, start_response)

    return guarded
