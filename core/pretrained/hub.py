"""Pretrained models, by their Hugging Face name or from a folder."""

import json
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, value_digest

# Safetensors only: other weight formats are pickles, and loading them can run code.
MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
PRETRAINING_ONLY = ("masked_spec_embed", "mask_token")
LONGEST_WAIT = 86_400  # seconds


@dataclass(frozen=True)
class Pretrained:
    """A model whose files are on this machine."""

    name: str
    revision: str
    """The commit on the hub, or for a folder a hash of its files' sizes and times."""
    path: Path

    def config(self, name: str) -> dict[str, Any]:
        """One of its JSON files, such as `config`, or nothing. This spares importing transformers."""
        file = self.path / f"{name}.json"
        return json.loads(file.read_bytes()) if file.exists() else {}

    def load(self, auto_class: Any, **arguments: Any) -> Any:
        """Call a transformers class's `from_pretrained` quietly and without the network."""
        from safetensors import SafetensorError
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            return auto_class.from_pretrained(
                self.path, local_files_only=True, trust_remote_code=False, **arguments
            )
        except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
            raise AffectflowError(f"Cannot load the model '{self.name}': {_first_line(error)}") from None

    def load_tokenizer(self) -> Any:
        """Given no tokenizer files, transformers makes one that knows no word, so that is refused."""
        from transformers import AutoTokenizer

        tokenizer = self.load(AutoTokenizer)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise AffectflowError(
                f"The model '{self.name}' has no tokenizer files. Save the tokenizer there too."
            )
        return tokenizer

    def load_model(self, auto_class: Any) -> Any:
        """In float32. transformers fills absent weights with random numbers, so those are refused."""
        model, loading = self.load(
            auto_class, use_safetensors=True, dtype="float32", output_loading_info=True
        )
        for key in sorted(loading["missing_keys"]):
            if key.startswith("pooler."):  # A classifier's or a masked model's checkpoint has none.
                model.pooler = None
            elif not any(part in key for part in PRETRAINING_ONLY):
                raise AffectflowError(f"The model '{self.name}' has no weights for '{key}'.")
        return model


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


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
    """A finished download is noted, which holds the model still when the hub's main branch moves on."""
    from filelock import FileLock
    from huggingface_hub import constants
    from platformdirs import user_cache_path

    notes = user_cache_path("affectflow") / "models"
    note = notes / value_digest([constants.HF_HUB_CACHE, name, revision])
    notes.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock")):
        if note.exists() and any(Path(note.read_text()).glob("*.safetensors")):
            return Path(note.read_text())
        path = _download(name, revision)
        with atomic_path(note) as partial:
            partial.write_text(str(path))
        return path


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # For a slow mirror people set years, and httpcore2 fails on a wait that is too long for epoll.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_WAIT)
    try:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            return Path(
                snapshot_download(name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns="*/*")
            )
    except Exception as error:
        cause, advice = _explained(error, name, revision)
        raise AffectflowError(f"Cannot download the model '{name}': {cause}.\n{advice}") from None


def _explained(error: Exception, name: str, revision: str | None) -> tuple[str, str]:
    from huggingface_hub import constants, errors

    match error:
        case errors.HFValidationError():
            return "there is no such folder, and it is no hub name", "Give a folder, or 'owner/model'."
        case errors.GatedRepoError():
            return "it is gated", "Accept its terms on huggingface.co, and run `hf auth login`."
        case errors.RepositoryNotFoundError():
            return "no folder or public model has that name", "Check its name. If private: `hf auth login`."
        case errors.RevisionNotFoundError():
            return f"it has no revision '{revision}'", "Set `revision` to one of its commits, or to null."
    cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else _first_line(error.__cause__ or error)
    return (
        cause.rstrip("."),
        f"Check its name and the network, or run `hf download {name} --local-dir DIR` elsewhere "
        "and set `model` to a copy of that folder.",
    )
