"""Small trees in the five corpora's real layouts, with their quirks, around the demo's clips."""

import csv
import shutil
import wave
from functools import cache
from pathlib import Path

import numpy as np

from affectflow.features.media.audio import read_audio
from affectflow.pipeline import demo
from affectflow.pipeline.commands.init.params import first_params
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.demo.face import draw_face
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Media, Utterance
from affectflow.store.manifest import write_manifest
from tests.builders.corpora_features import write_csd
from tests.builders.sound import RATE, buzz, placed
from tests.builders.video import OTHER_LOOK, write_video

DEMO = Path(demo.__file__).parent / "corpus"
MAC_STUB = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X\xb0"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 81920\n"


def make_reader(name, root, **options):
    kind = READERS.load(name)
    return kind(kind.Options(root=root, **options), Path.cwd())


def load(name, root, **options):
    return make_reader(name, root, **options).load()


def by_id(corpus):
    return {row.id: row for row in corpus.utterances}


def reasons(row):
    return [problem.reason.partition(":")[0] for problem in row.problems]


def put(path, content=b""):
    """Write text or bytes, or copy a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_wav(path, samples):
    with wave.open(str(put(path)), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


@cache
def demo_clip(number):
    """The file and the text of one of two demo clips. With so few, a run finds most rows in its cache."""
    with (DEMO / "labels.csv").open(encoding="utf-8") as file:
        row = list(csv.DictReader(file))[number % 2]
    return DEMO / row["media"], row["text"]


def shouted(text):
    return "".join(character for character in text.upper() if character.isalnum() or character == " ")


def workspace_around(store, clip):
    """The workspace of a store at `data/<corpus>`, in which every row is the same `clip`."""
    folder = store.layout.folder.parents[1]
    corpora = {store.layout.folder.name: ("table", {"root": str(clip.parent)})}
    put(folder / "params.yaml", first_params(corpora, ["lmf"], {}))
    rows = [Utterance(id_, 0.0, audio=Media(clip.name), video=Media(clip.name)) for id_ in store.ids]
    write_manifest(store.layout.manifest, store.info.corpus, rows)
    return Workspace(folder, folder)


MOSI_VIDEOS = {"0a_b-Cd3fGh": "train", "W8NXH0Djyww": "train", "_x--yZ12345": "valid", "c7UH_rxdZv4": "test"}
MOSEI_VIDEOS = {"-Zq4_kT9xA_": "train", "012345": "train", "aB3_x--Qr7k": "valid", "zZ9yY8xX7wW": "test"}
SCORES = (-1.4, 2.0)


def mosi_cmu(root):
    labels = []
    for video in MOSI_VIDEOS:
        lines = []
        for number, score in enumerate(SCORES, 1):
            clip, text = demo_clip(number)
            put(root / f"Raw/Video/Segmented/{video}_{number}.mp4", clip)
            lines.append(f"{number}_DELIM_{' ' * (number - 1)}{shouted(text)}\r\n")
            labels.append(f"{10.0 * number},{10.0 * number + 2.5},{video},{number},{score}\n")
        put(root / f"Raw/Transcript/Segmented/{video}.annotprocessed", "".join(lines))
    put(root / "Raw/Transcript/Segmented/._W8NXH0Djyww.annotprocessed", MAC_STUB)
    put(root / "OpinionLevelSentiment.csv", "".join([*reversed(labels), "40.0,40.0,W8NXH0Djyww,3,0\n"]))
    return root


def mmsa(root, videos):
    lines = ["video_id,clip_id,text,label,label_T,label_A,label_V,annotation,mode\n"]
    for video, part in videos.items():
        for number, score in enumerate(SCORES, 1):
            clip, text = demo_clip(number)
            put(root / f"Raw/{video}/{number}.mp4", clip)
            lines.append(f"{video},{number},{shouted(text)},{score},,,,Negative,{part}\n")
    put(root / "label.csv", "".join(lines))
    return root


MOSEI_SPANS = ((-0.49, 2.8), (3.0, 5.8))
MOSEI_EMOTIONS = (0.0, 1.0, 2.0, 0.0, 3.0, 0.0)  # happy, sad, anger, surprise, disgust, fear


def mosei_cmu(root, labels="csd"):
    """Each full video says the two demo sentences, from 0 and from 3 s. The last video is in no fold."""
    sounds = [read_audio(Media(str(demo_clip(number)[0]))).samples for number in range(2)]
    sound = placed(sounds[0], 0, 6) + placed(sounds[1], 3, 6)
    faces = [draw_face(smile=smile) for smile in (-0.5, 1.0)]
    full = write_video(put(root / "full.mp4"), (faces[n // 30] for n in range(60)), rate=10, sound=sound)
    videos = [*MOSEI_VIDEOS, "unlisted_01"]
    answers = []
    for video in videos:
        put(root / f"Raw/Videos/Full/Combined/{video}.mp4", full)
        spans = enumerate(MOSEI_SPANS)
        lines = [f"{video}___{n}___{start}___{end}___{demo_clip(n)[1]}\n" for n, (start, end) in spans]
        put(
            root / f"Raw/Transcript/Segmented/Combined/{video}.txt",
            "".join(lines) + f"{video}___2___5.8___6.0___Bye.\n",
        )
        for number, ratings in enumerate([(-2, -1, ""), (1, 2, 3)]):
            answers += [f"batch/{video},{number},{rating},2,3,0,0,1,0\n" for rating in ratings]
    full.unlink()
    put(root / "Raw/Videos/Segmented/Combined/012345_0.mp4", b"cut at a key frame")
    if labels == "csd":
        values = np.float32([[score, *MOSEI_EMOTIONS] for score in SCORES])
        entries = {video: (values[::-1], np.float32(MOSEI_SPANS)[::-1]) for video in videos}
        write_csd(root / "CMU_MOSEI_Labels.csd", "All Labels", entries)
    else:
        questions = ["sentiment", "anger", "disgust", "fear", "happiness", "sadness", "surprise"]
        header = "Input.VIDEO_ID,Input.CLIP," + ",".join(f"Answer.{name}" for name in questions) + "\n"
        put(root / "Raw/Labels/batch_1.csv", header + "".join(answers[::2]))
        put(root / "Raw/Labels/batch_2.csv", header + "".join(answers[1::2]))
    put(root / "folds.py", sdk_folds())
    return root


def sdk_folds():
    lists = {part: [v for v in MOSEI_VIDEOS if MOSEI_VIDEOS[v] == part] for part in MOSEI_VIDEOS.values()}
    return "".join(f"standard_{part}_fold={videos!r}\n" for part, videos in lists.items())


IEMOCAP_TURNS = {"F000": (0.4, 1.6), "M000": (2.0, 3.2)}
IEMOCAP_PITCH = {"F": 220.0, "M": 120.0}
IEMOCAP_TILT = 20  # degrees
IEMOCAP_WORDS = """\t SFrm  EFrm   SegAScr Word
\t    0    18   -210000 <s>
\t   19    44   -380000 IT'S(2)
\t   45    49    -10000 ++LAUGHTER++
\t   50    69   -380000 TWENTY
\t   70    99   -380000 FIVE
\t  100   105     -9000 <sil>
\t  106   118     -9000 </s>
 Total score:    -1378000
"""


def iemocap(root):
    """A speaker's head tilts, and their pitch sounds, during their turn and at no other time."""
    voices = {turn: buzz(end - start, IEMOCAP_PITCH[turn[0]]) for turn, (start, end) in IEMOCAP_TURNS.items()}
    sound = sum(placed(voices[turn], start, 3.6) for turn, (start, _) in IEMOCAP_TURNS.items())
    for left, scene, codes in (("F", "impro05a", ("ang", "exc")), ("M", "script01_1b", ("sad", "neu"))):
        video = _dialog_video(put(root / "dialog.avi"), left)
        for session in range(1, 6):
            folder, dialog = root / f"Session{session}", f"Ses0{session}{left}_{scene}"
            put(folder / f"dialog/avi/DivX/{dialog}.avi", video)
            put_wav(folder / f"dialog/wav/{dialog}.wav", sound)
            # The woman's turn has a file of its own; the man's has to be cut from the dialog.
            put_wav(folder / f"sentences/wav/{dialog}/{dialog}_F000.wav", voices["F000"])
            put_wav(folder / f"sentences/wav/{dialog}/{dialog}_F001.wav", voices["F000"][:100])
            put(folder / f"sentences/ForcedAlignment/{dialog}/{dialog}_F000.wdseg", IEMOCAP_WORDS)
            _dialog_annotations(folder / "dialog", dialog, codes)
        video.unlink()
    return root


def _dialog_video(path, left):
    @cache
    def picture(speaker):
        tilts = [IEMOCAP_TILT * (speaker == sex) for sex in (left, "FM".replace(left, ""))]
        first = draw_face((480, 240), centre=(0.25, 0.5), roll=tilts[0])
        return draw_face(onto=first, centre=(0.75, 0.5), roll=tilts[1], look=OTHER_LOOK)

    speakers = (
        next((t[0] for t, (a, b) in IEMOCAP_TURNS.items() if a <= n / 10 < b), None) for n in range(36)
    )
    return write_video(path, map(picture, speakers), rate=10, codec="mpeg4", options={"flags": "+ildct+ilme"})


def _dialog_annotations(folder, dialog, codes):
    turns = [
        *zip(IEMOCAP_TURNS.items(), codes, strict=True),
        (("F001", (3.2, 3.4)), "fru"),
        (("M001", (3.4, 3.6)), "xxx"),
    ]
    summaries = [
        f"[{start:.4f} - {end:.4f}]\t{dialog}_{turn}\t{code}\t[2.0000, 3.5000, 3.0000]\n"
        "C-E1:\tFrustration; Anger;\t()\nA-E3:\tval 2; act 4; dom  3;\t()\n\n"
        for (turn, (start, end)), code in reversed(turns)
    ]
    put(
        folder / f"EmoEvaluation/{dialog}.txt",
        "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n" + "".join(summaries),
    )
    put(folder / f"EmoEvaluation/._{dialog}.txt", MAC_STUB)
    put(folder / f"EmoEvaluation/Categorical/{dialog}_e1_cat.txt", f"{dialog}_F000 :Anger; ()\n")
    put(
        folder / f"transcriptions/{dialog}.txt",
        f"{dialog}_F000 [000.4000-001.6000]: It's [LAUGHTER] twenty-five.\nM: Mm.\n"
        f"{dialog}_FXX0 [001.6000-001.8000]: Right.\n{dialog}_M000 [002.0000-003.2000]: Oh.\n"
        f"{dialog}_F001 [003.2000-003.4000]: [BREATHING]\n",
    )


MELD_HEADER = (
    "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID,Season,Episode,StartTime,EndTime\n"
)
MELD_FOLDERS = {
    "train": "train/train_splits",
    "dev": "dev_splits_complete",
    "test": "test/output_repeated_splits_test",
}


def meld(root):
    """Utterance 2 is unreadable in train, absent in dev, and in test has a wrong clip and a right one."""
    for part, folder in MELD_FOLDERS.items():
        lines = [MELD_HEADER]
        for number, label in enumerate(("surprise,negative", "joy,positive")):
            clip, text = demo_clip(number)
            put(root / folder / f"dia0_utt{number}.mp4", clip)
            lines.append(f'{number},"{text}",Guest,{label},0,{number},2,11,"0:04:10,120","00:04:12,500"\n')
        lines.append(
            '2,"It\x92s \x93fine\x94\x85",Host,neutral,neutral,0,2,2,11,"0:04:13,000","0:04:15,300"\n'
        )
        put(root / ("train" if part == "train" else "") / f"{part}_sent_emo.csv", "".join(lines))
    put(root / MELD_FOLDERS["train"] / "dia0_utt2.mp4", b"no moov atom here")
    test = root / MELD_FOLDERS["test"]
    write_video(test / "dia0_utt2.mp4", [draw_face()] * 3)
    put(test / "final_videos_testdia0_utt2.mp4", demo_clip(1)[0])
    put(test / "._dia0_utt0.mp4", MAC_STUB)
    put(test / "dia9_utt9.mp4", demo_clip(0)[0])
    return root


def msp_improv(root, label_file="Evalution.txt", one_tree=False):
    """Every file's name says angry, and no rater does. With `one_tree`, videos lie beside the sounds."""
    sounds = [read_audio(Media(str(demo_clip(number)[0]))).samples for number in range(2)]
    lines = []
    for actor in (f"{sex}0{session}" for session in range(1, 7) for sex in "FM"):
        turns = [("S", "FM01", "H"), ("R", "FF01", "S"), ("P", "MF02", "X"), ("S", "FM02", "N")]
        for number, (kind, turn, code) in enumerate(turns[: 4 if actor == "F01" else 3]):
            name, folder = f"IMPROV-S01A-{actor}-{kind}-{turn}", f"session{actor[-1]}/S01A/{kind}"
            clip, text = demo_clip(number)
            samples = sounds[number % 2][: RATE // 2 if number == 3 else None]
            put_wav(root / ("" if one_tree else "Audio") / folder / f"MSP-{name}.wav", samples)
            put(
                root / ("" if one_tree else "Video") / folder / f"{'UTD' if one_tree else 'MSP'}-{name}.avi",
                clip,
            )
            nest = "Human_transcriptions/" if one_tree else ""
            put(root / f"{nest}All_human_transcriptions/MSP-{name}.txt", f"{text} [LAUGHTER]\r\n")
            put(root / f"Phonetic_alignments/MSP-{name}.txt", "0 10 sil\n")
            rater = "rater17-p1; Neutral; Neutral,Sad; A:2.000000; V:3.000000; D:NaN; N:4.000000;\n"
            lines.append(
                f"UTD-{name}.avi; {code}; A:2.600000; V:3.200000; D:3.000000 ; N:NaN;\n{rater * 2}\n"
            )
    put(root / label_file, "".join(lines))
    return root
