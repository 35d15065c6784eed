"""Who may reach the review page."""

import pytest
from flask import Flask
from werkzeug.test import Client

from spamwatch.review.server import _behind


@pytest.mark.parametrize(
    ("host", "path", "status"),
    [
        ("127.0.0.1:8025", "/secret/", 200),
        ("localhost", "/secret/", 200),
        ("127.0.0.1:8025", "/", 403),
        ("127.0.0.1:8025", "/wrong/", 403),
        ("rebound.example", "/secret/", 403),
    ],
)
def test_it_takes_the_secret_and_a_name_of_this_machine(host, path, status):
    app = Flask(__name__)
    app.add_url_rule("/", "page", lambda: "the page")
    assert Client(_behind("secret", app)).get(path, headers={"Host": host}).status_code == status
