"""Writing a file so that a failure, such as a full disk, leaves the old one as it was."""

import os
import secrets
import shutil
from os import PathLike
from pathlib import Path


def write_text(path: str | PathLike[str], text: str) -> None:
    """The text goes to a draft beside the file, which takes its place only once it is whole."""
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_text(text, encoding="utf-8")  # A pipe or a device has nothing to lose.
        return
    target = Path(path).resolve()
    draft = target.with_name(f".rbbm-{secrets.token_hex(8)}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                target.open("a").close()  # This raises if the file is read-only.
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
