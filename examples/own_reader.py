"""A reader for clips named `<speaker>_<emotion>.mp4`, each with an optional `.txt` transcript beside it.

Put this file in a workspace, and name it in params.yaml:

    corpora:
      mine: {reader: "own_reader:NamedClips", root: /data/clips, split: grouped, folds: 3}

The base class checks the rows, draws the folds and tells DVC which files to watch. The workspace keeps the
folds, so that no row moves when clips are added.
"""

from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.records import Media, Target, Utterance


class NamedClips(Reader):
    expects = "a folder of clips named <speaker>_<emotion>.mp4"

    class Options(Reader.Options):
        suffix: str = ".mp4"

    def read(self) -> Listing:
        rows = []
        for path in self.tree.with_suffix(self.options.suffix):
            speaker, _, emotion = path.stem.rpartition("_")
            transcript = path.with_suffix(".txt")
            text = transcript.read_text("utf-8").strip() if transcript.exists() else ""
            media = Media(str(path))
            rows.append(Utterance(path.stem, emotion, text, text, speaker=speaker, audio=media, video=media))
        emotions = sorted({str(row.label) for row in rows})
        return Listing(Target("emotion", tuple(emotions)), rows)
