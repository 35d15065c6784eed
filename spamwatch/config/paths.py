"""Where the config and the shipped files are. `filter`'s shortcut asks too, so this imports next to nothing."""

import os
from contextlib import suppress
lazy from pathlib import Path
lazy from tempfile import NamedTemporaryFile

lazy import platformdirs

CONFIG_NAME = "spamwatch.yaml"


def default_config() -> str:
    return os.path.join(platformdirs.user_config_dir("spamwatch"), CONFIG_NAME)


def config_path(given: str | None = None) -> str:
    """It may be the file's folder."""
    return os.path.expanduser(given or os.environ.get("SPAMWATCH_CONFIG") or default_config())


def shipped(folder: str) -> Path:
    """A folder that ships with the program: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "shipped_files" / folder
    return installed if installed.is_dir() else package.parent / folder


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all. A new file is private, and an old one keeps its owner and mode."""
    with NamedTemporaryFile(dir=path.parent, prefix=".spamwatch-", delete_on_close=False) as draft:
        draft.write(content)
        draft.flush()
        with suppress(FileNotFoundError, PermissionError):
            old = path.stat()
            os.fchmod(draft.fileno(), old.st_mode)
            os.fchown(draft.fileno(), old.st_uid, old.st_gid)
        os.fsync(draft.fileno())
        os.replace(draft.name, path)
