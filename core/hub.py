"""Pretrained models, by their Hugging Face name or from a folder."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import value_digest

# Safetensors only: other weight formats are pickles, and loading them can run code.
MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]


@dataclass(frozen=True)
class Pretrained:
    """A model whose files are on this machine."""

    name: str
    revision: str
    """The commit on the hub, or for a folder a hash of its files' sizes and times."""
    path: Path

    def load(self, auto_class: Any, **settings: Any) -> Any:
        """Call a transformers class's `from_pretrained` quietly and without the network."""
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        if "Model" in auto_class.__name__ or "For" in auto_class.__name__:
            settings = {"use_safetensors": True, "dtype": "float32", **settings}
        return auto_class.from_pretrained(
            self.path, local_files_only=True, trust_remote_code=False, **settings
        )


@cache
def fetch(name: str, revision: str | None = None) -> Pretrained:
    """Find a model. The network is used only if it has not been downloaded before."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = sorted(file for pattern in MODEL_FILES for file in folder.glob(pattern))
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        found = Pretrained(name, value_digest(stamps), folder)
    else:
        snapshot = _snapshot(name, revision)
        found = Pretrained(name, snapshot.name, snapshot)
    if not any(found.path.glob("*.safetensors")):
        raise AffectflowError(
            f"The model '{name}' has no safetensors weights, and no other format is loaded."
        )
    return found


def _snapshot(name: str, revision: str | None) -> Path:
    from filelock import FileLock
    from huggingface_hub import constants, snapshot_download
    from platformdirs import user_cache_path

    # A download that was cut off leaves a snapshot with some of its files, so a finished one is noted.
    note = user_cache_path("affectflow") / "models" / value_digest([constants.HF_HUB_CACHE, name, revision])
    note.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock")):
        if note.exists() and any(Path(note.read_text()).glob("*.safetensors")):
            return Path(note.read_text())
        try:
            path = snapshot_download(
                name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns="*/*"
            )
        except Exception as error:
            cause = str(error).strip().splitlines()[0]
            raise AffectflowError(
                f"Cannot download the model '{name}': {cause}\n"
                "Check its name and the network, or give the path of a folder that holds it."
            ) from None
        note.write_text(path)
        return Path(path)
