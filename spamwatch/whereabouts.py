"""Where the config is. `filter`'s shortcut asks too, so this imports next to nothing."""

import os

lazy import platformdirs

CONFIG_NAME = "spamwatch.yaml"


def default_config() -> str:

    return os.path.join(platformdirs.user_config_dir("spamwatch"), CONFIG_NAME)


def config_path(given: str | None = None) -> str:
    """It may be the file's folder."""
    return os.path.expanduser(given or os.environ.get("SPAMWATCH_CONFIG") or default_config())
