"""The folders that ship with the program: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path


def shipped(folder: str) -> Path:
    package = Path(__file__).parent
    installed = package / "shipped_files" / folder
    return installed if installed.is_dir() else package.parent / folder
