"""Which part each video of CMU-MOSI and CMU-MOSEI is in."""

import ast
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.files import value_digest, write_whole
from affectflow.pipeline.corpora.splits import SPLIT_NAMES
from affectflow.records import Split
from affectflow.sheets.sheet import read_sheet, read_text

MOSI_LAST_TRAIN, MOSI_FIRST_TEST = "W8NXH0Djyww", "c7UH_rxdZv4"
MOSEI_URL = (
    "https://raw.githubusercontent.com/CMU-MultiComp-Lab/CMU-MultimodalSDK/"
    "4f2eadcd7e7b9e20e83b868cdad385b41830285c/"
    "mmsdk/mmdatasdk/dataset/standard_datasets/CMU_MOSEI/cmu_mosei_std_folds.py"
)
MOSEI_SHA256 = "4e13a2f538cf02ab56144eb2a91ca48a4024ce64faaae790ab9ff1c3f399b473"
MOSEI_PARTS_DIGEST = "0d56ac15d0ec41f244a882f697a2d86d"  # of each video's part, in whatever form of file
MAX_DOWNLOAD_BYTES = 1 << 20
TIMEOUT_SECONDS = 30


def mosi_parts(videos: Iterable[str]) -> dict[str, Split]:
    """The SDK's lists for MOSI are three runs of the video ids in byte order."""
    return {
        v: "train" if v <= MOSI_LAST_TRAIN else "valid" if v < MOSI_FIRST_TEST else "test" for v in videos
    }


def mosei_parts() -> dict[str, Split]:
    """The SDK's lists for MOSEI, downloaded into the user's cache the first time."""
    from http.client import HTTPException
    from urllib.request import urlopen

    from platformdirs import user_cache_path

    path = user_cache_path("affectflow") / "splits" / "cmu_mosei_std_folds.py"
    if not (path.is_file() and _is_pinned(path.read_bytes())):
        advice = "Fetch it yourself and name it in `splits:`, or set `split: grouped`."
        try:
            with urlopen(MOSEI_URL, timeout=TIMEOUT_SECONDS) as response:
                data = response.read(MAX_DOWNLOAD_BYTES)
        except (OSError, HTTPException) as error:
            raise AffectflowError(
                f"Cannot download MOSEI's split from {MOSEI_URL}: {error}\n{advice}"
            ) from None
        if not _is_pinned(data):
            raise AffectflowError(f"MOSEI's split from {MOSEI_URL} has the wrong SHA-256.\n{advice}")
        write_whole(path, data)
    return read_parts(path)


def _is_pinned(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == MOSEI_SHA256


def read_parts(path: Path, encoding: str | None = None) -> dict[str, Split]:
    """Read the SDK's Python file (never run), a JSON object of lists, or a table of `video_id, split`."""
    if not path.is_file():
        raise AffectflowError(f"The splits file {path} does not exist.")
    pairs: Iterable[tuple[str, Split]]
    if path.suffix.lower() in (".py", ".json"):
        lists = _lists(path, read_text(path, encoding))
        pairs = ((str(video), part) for part, videos in lists.items() for video in videos)
    else:
        aliases = {"video": "video_id", "id": "video_id", "mode": "split"}
        rows = read_sheet(path, ["video_id", "split"], aliases=aliases, encoding=encoding).rows
        pairs = ((row.identifier("video_id"), row.choice("split", SPLIT_NAMES)) for row in rows)
    parts: dict[str, Split] = {}
    for video, part in pairs:
        if parts.setdefault(video, part) != part:
            raise AffectflowError(f"{path}: the video '{video}' is in both {parts[video]} and {part}.")
    return parts


def are_the_sdks(path: Path, parts: Mapping[str, Split]) -> bool:
    """Whether a file is the SDK's Python file, of any release, or has the SDK's lists in another form."""
    is_sdk_file = path.suffix.lower() == ".py" and b"standard_test_fold" in path.read_bytes()
    return is_sdk_file or parts == mosi_parts(parts) or value_digest(parts) == MOSEI_PARTS_DIGEST


def _lists(path: Path, text: str) -> Mapping[Split, list[str]]:
    try:
        if path.suffix.lower() == ".json":
            named = dict(json.loads(text))
        else:
            named = {
                ast.unparse(node.targets[0]): ast.literal_eval(node.value)
                for node in ast.parse(text).body
                if isinstance(node, ast.Assign) and isinstance(node.value, ast.List)
            }
    except (SyntaxError, TypeError, ValueError) as error:
        raise AffectflowError(f"{path} does not hold plain lists of video ids: {error}") from None
    short = {
        str(name).lower().removeprefix("standard_").removesuffix("_fold"): v for name, v in named.items()
    }
    lists = {SPLIT_NAMES[name]: v for name, v in short.items() if name in SPLIT_NAMES and isinstance(v, list)}
    if not lists:
        raise AffectflowError(f"{path} has no lists of video ids named train, valid and test.")
    return lists
