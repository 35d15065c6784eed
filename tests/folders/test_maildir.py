import pytest
from support import make_maildir

from spamwatch import config
from spamwatch.folders.folder import OpenFolder
from spamwatch.folders.layouts import find_layouts
from spamwatch.folders.naming import candidate_names


def layout_of(tmp_path, settings=""):
    (tmp_path / "c.yaml").write_text(f"maildir: M\n{settings}")
    return find_layouts(config.load(tmp_path / "c.yaml"))["default"]


def roles(layout):
    return {folder.name: folder.role.name for folder in layout.folders()}


def test_maildir_plus_plus_folders_are_known_by_their_usual_names(tmp_path):
    expected = {
        ".&V4NXPpCuTvY-": "JUNK",
        ".INBOX.Spam": "JUNK",
        ".INBOX.Spam.Old": "JUNK",
        ".Deleted Items": "TRASH",
        ".Trash.Junk": "TRASH",
        ".Sent": "SENT",
        ".Drafts": "OTHER",
        ".Work": "ARCHIVE",
        ".Junkyard": "ARCHIVE",
    }
    make_maildir(tmp_path / "M", *expected)
    layout = layout_of(tmp_path)
    assert roles(layout) == expected | {"INBOX": "INBOX"}
    assert layout.destination("spam").name == ".INBOX.Spam"


def test_nested_folders_with_the_inbox_beside_them(tmp_path):
    for name in ("Inbox", "[Gmail]/Spam", "Work/2026", "垃圾桶"):
        make_maildir(tmp_path / "M" / name)
    layout = layout_of(tmp_path)
    assert roles(layout) == {"INBOX": "INBOX", "[Gmail]/Spam": "JUNK", "Work/2026": "ARCHIVE", "垃圾桶": "TRASH"}
    assert layout.inbox.path == str(tmp_path / "M/Inbox")


@pytest.mark.parametrize(
    ("existing", "settings", "junk"),
    [
        ([], "", ".Junk"),
        (["Work"], "", "Junk"),
        ([".Junk"], "junk: 广告", ".&Xn9USg-"),
        ([".Junk", ".Q"], "junk: q", ".Q"),
    ],
)
def test_where_spam_goes(tmp_path, existing, settings, junk):
    make_maildir(tmp_path / "M", *existing)
    destination = layout_of(tmp_path, settings).destination("spam")
    assert (destination.name, destination.role.name) == (junk, "JUNK")


def test_a_moved_name_loses_its_sync_numbers_and_keeps_its_flags_and_keywords(tmp_path):
    root = make_maildir(tmp_path / "M", ".Junk")
    (root / "dovecot-keywords").write_text("0 Work\n1 $Junk\n")
    (root / ".Junk/dovecot-keywords").write_text("0 $Junk\n")
    layout = layout_of(tmp_path)
    with OpenFolder(layout.inbox) as inbox, OpenFolder(layout.destination("spam")) as junk:
        assert next(candidate_names(inbox, "cur/1.host,S=90,U=7,FMD5=ab:2,FSa", junk)) == "cur/1.host,S=90:2,FSb"
    assert (root / ".Junk/dovecot-keywords").read_text() == "0 $Junk\n1 Work\n"
