"""What each built-in gives for the demo's clips or a generated store, and the version that answers for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from affectflow.errors import MEDIA_ABSENT
from affectflow.features.attempt import attempt
from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import read_audio
from affectflow.features.media.video import Video
from affectflow.features.pooling.alignment import align_row, at_word_times
from affectflow.features.registry import EXTRACTORS
from affectflow.features.speech.recogniser import Whisper
from affectflow.features.timing import aligner
from affectflow.features.timing.chain import TimingOptions, given_times, time_words
from affectflow.features.timing.ctc import BackupAligner, CtcAligner
from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.features.vision.face.options import FaceOptions
from affectflow.features.vision.face.tracking import FaceTracker
from affectflow.identity import declared_versions
from affectflow.pipeline.demo import CORPUS
from affectflow.pipeline.stages.clips import as_clip
from affectflow.pipeline.workspace.stage_versions import STAGE_VERSIONS
from affectflow.records import Clip, Column, Frames, Media, Problem, Target, Utterance
from affectflow.store.recipe import CorpusRecipe, Recipe, StreamRecipe
from affectflow.store.tables import read_table
from affectflow.training.evaluation import testing
from affectflow.training.methods.registry import METHODS
from affectflow.words import split_words
from tests.builders.corpora import load
from tests.builders.corpora_features import csd_folder, mmsa_content, mult_content, write_pickle
from tests.builders.methods import SMALL
from tests.builders.openface import row, stand_in, write_table
from tests.builders.sound import tone, write_sound
from tests.builders.store import CLASSES, SCORE, make_rows, train_into, write_glove, write_store
from tests.stored_outputs import tiny_models
from tests.stored_outputs.summaries import described, summary

# Tolerances are shares of a column's scale. A face's crop follows from the last frame's points, so there
# rounding grows. The last two are three times what doing without AVX moved the mesh's measures and the crops.
ROUNDING, GROWN_ROUNDING, IN_CROPS = 1e-3, 2e-2, 6e-2
IN_TRAINING = 5e-3  # With AVX2 in place of AVX-512 no method moved by 1e-4, and with neither by 3e-3.


def demo_clip(name, text, **span):
    media = Media(str(CORPUS / f"{name}.mp4"), **span)
    return Clip(split_words(text), media, media)


WHOLE = demo_clip("speaker01_1", "Some of the scenes are rather slow.")
CUT = demo_clip(
    "speaker01_3",
    "(laughs) a good book with 1 clever, unbookish",
    start=0.2,
    end=1.7,
    crop=(0.05, 0.0, 0.95, 1.0),
    face="speaker",
)
CLIPS = WHOLE, CUT, Clip()
# By class, the options that have no default.
REQUIRED = {
    "FeatureTable": {"modality": "audio", "path": "own.csv"},
    "Joined": {
        "parts": {"frames": {"kind": "opensmile"}, "whole": {"kind": "opensmile", "level": "functionals"}}
    },
}


@dataclass(frozen=True)
class Case:
    versions: list[int]
    outputs: Callable[[Path], object]
    """Given a scratch folder."""
    tolerance: float = ROUNDING
    covers: type[Extractor] | None = None


def extracted(kind, clips, options):
    # The CTC aligner would compute in bfloat16 on some CPUs only.
    with patch("affectflow.features.audio.waveform_model.has_fast_bfloat16", return_value=False):
        extractor = kind(kind.Options(**options))
    outcomes = attempt(extractor, [kind.inputs(clip) for clip in clips])
    assert all(outcome.lasting for outcome in outcomes), [outcome.frames.problems for outcome in outcomes]
    return [described(outcome.frames, extractor.columns) for outcome in outcomes]


def case(kind, tolerance=ROUNDING, clips=lambda _: CLIPS, **options):
    """An option that is a function is called with the scratch folder."""
    kind = EXTRACTORS.load(kind) if isinstance(kind, str) else kind

    def outputs(folder):
        chosen = {name: str(value(folder)) if callable(value) else value for name, value in options.items()}
        return extracted(kind, clips(folder), chosen)

    return Case(declared_versions(kind), outputs, tolerance, kind)


def openface_tables(folder):
    for clip in (WHOLE, CUT):
        rows = [row(number, None if number == 9 else (0.5, 0.45)) for number in range(30)]
        write_table(folder / f"{Path(clip.video.path).stem}.csv", rows)
    return folder


def timed_table(folder):
    (folder / "own.csv").write_text(
        "id,time,u,v,w,x\na,0,1,2,3,.5\na,.1,0,0,0,0\na,.2,2,1,,1\na,1,4,3,2,1\nb,0,1,1,1,1"
    )
    return folder / "own.csv"


def published_clips(folder):
    pickles = {"aligned": mmsa_content(), "unaligned": mmsa_content(aligned=False), "mult": mult_content()}
    corpora = [load("mmsa_pickle", write_pickle(folder / f"{n}.pkl", each)) for n, each in pickles.items()]
    corpora.append(load("csd", csd_folder(folder / "csd"), split="grouped", folds=3))
    return [as_clip(corpus.utterances[0]) for corpus in corpora]


def published(kind):
    """The columns are each file's own, so each clip gets an extractor."""
    kind = EXTRACTORS.load(kind)
    return Case(
        declared_versions(kind),
        lambda folder: [extracted(kind, [clip], {}) for clip in published_clips(folder)],
        covers=kind,
    )


def decoding(folder):
    """What a user's class relies on, with the reason that `max_missing` looks for in cached rows."""

    class Plain(Extractor):
        modality, columns = "audio", (Column("level"),)

        def extract(self, clip):
            read_audio(clip.audio)
            return self.frames([[1], [np.nan], [3]], [0, 1, 2], [1, 2, 3], valid=[1, 1, 0], voiced=[1, 1, 1])

    channels = np.stack([tone(0.5, hertz, rate=44_100) for hertz in (300, 7000)])
    stereo = write_sound(folder / "stereo.wav", channels, rate=44_100, layout="stereo")
    sounds = [read_audio(media).samples for media in (WHOLE.audio, CUT.audio, stereo)]
    videos = [list(Video(clip.video, fps)) for clip, fps in ((WHOLE, 25), (CUT, 4))]
    return {
        "sounds": [summary(np.column_stack([each, abs(each), each.cumsum()])) for each in sounds],
        "times": [summary([(picture.start, picture.end) for picture in each]) for each in videos],
        "sizes": [each[0].rgb().shape for each in videos],
        "attempts": extracted(Plain, CLIPS, {}),
        "absent": MEDIA_ABSENT,
    }


def faces(_):
    tracker, found = FaceTracker(), [FaceOptions().model_dump()]
    for clip in (WHOLE, CUT):
        track = tracker.track(clip)
        crops = [crop.image[::8, ::8].ravel() for crop in tracker.crops(clip, 32, track) if crop.valid]
        pictures = [picture.rgb().mean(axis=(0, 1)) for picture in Video(clip.video, 25)]
        found.append([summary(track.points[:, ::40, :2].reshape(len(track.points), -1)), summary(crops)])
        found.append(summary(pictures))
    return found


def timing(_):
    """The stage's own part: what it makes of the corpus's times, and of aligners that find none."""

    def refuse(kind, options, clips):
        return [Frames.empty((), Problem("timing", "absent", aligner.CANNOT_ALIGN))] * len(clips)

    given = given_times(WHOLE, [(0.5 * word - 0.1, 0.5 * word + 0.3) for word in range(len(WHOLE.words))])
    timings = [given, *time_words([*CLIPS, Clip(WHOLE.words)], TimingOptions(), refuse)]
    return [TimingOptions().aligner, *(described(each, aligner.COLUMNS) for each in timings)]


def pooling(_):
    columns = Column("level"), Column("pitch", "voiced"), Column("phase", "angle")
    names, edges = tuple(column.name for column in columns), 0.25 + np.arange(151) / 70
    values = np.random.RandomState(0).uniform(-3, 3, (150, 3)).astype(np.float32)
    valid, voiced = (edges[1:] < 0.5) | (edges[1:] > 1), np.arange(150) % 60 < 25
    audio = Frames(values * valid[:, None], edges[:-1], edges[1:], valid, names, voiced & valid)
    times = given_times(WHOLE, [(0.3 * word, 0.3 * word + 0.22) for word in range(len(WHOLE.words))])
    text = at_word_times(replace(times, values=values[:7], start=edges[:7], end=edges[1:8]), times)
    stream = StreamRecipe(extractor="any", kind="any", columns=columns, spread=("level", "pitch"))
    corpus = CorpusRecipe(reader="table", target=Target("score"))
    recipe = Recipe(corpus=corpus, streams={"text": stream, "audio": stream}, grid_step=0.3)
    utterance = Utterance("one", 0.0, " ".join(WHOLE.words))
    aligned, problems = align_row(recipe, utterance, "train", times, {"text": text, "audio": audio})
    pooled = [*aligned.by_word.values(), *aligned.by_grid.values()]
    return {
        "steps": [summary(np.column_stack([each.values, each.valid])) for each in pooled],
        "text times": summary(np.column_stack([text.start, text.end])),
        "problems": [problem.kind for problem in problems],
    }


def method(kind):
    """Two epochs on scores with a fine-tuned text model and on classes with damage, in every protocol."""

    def outputs(folder):
        found, text_model = [], tiny_models.text(folder / "text")
        for target, damage in ((SCORE, {}), (CLASSES, {"modality_dropout": 0.3, "step_erasure": True})):
            own = folder / str(len(found))
            store = write_store(
                own, make_rows(target=target), target, text_model=None if damage else text_model
            )
            options = {"epochs": 2, **SMALL.get(kind, {}), **damage}
            options |= {"glove": str(write_glove(folder / "glove.txt"))} if kind == "mran" else {}
            table = train_into(
                own, store, kind, options, protocols=["P2", "P3", "P4"], rates=[0.4], precision="float32"
            )
            values = np.stack(table.probabilities)[:, 0] if damage else table.prediction.to_numpy()
            history = read_table(own / "results/history.parquet")
            losses = history[history.name == "train_loss"].value.tolist()
            found.append(
                {"outputs": summary(values.reshape(table.condition.nunique(), -1).T), "losses": losses}
            )
        return found

    return Case([*declared_versions(METHODS.load(kind)), testing.VERSION], outputs, IN_TRAINING)


def recognised_reasons(_):
    return [aligner.CANNOT_ALIGN, aligner.MISMATCH, aligner.NO_SOUND, aligner.OTHER_SCRIPT]


CASES = {
    "decoding": Case(declared_versions(Extractor), decoding),
    "faces": Case(declared_versions(Extractor), faces, IN_CROPS),
    "hf_text": case("hf_text", model=tiny_models.text),
    "hf_text.layer": case("hf_text", model=tiny_models.text, layer=1),
    "opensmile": case("opensmile"),
    "opensmile.compare": case("opensmile", set="ComParE_2016"),
    "opensmile.functionals": case("opensmile", level="functionals"),
    "hf_audio.whisper": case("hf_audio", model="openai/whisper-tiny", layers=[1, 2]),
    "feature_table": case(
        "feature_table",
        clips=lambda _: [replace(WHOLE, id="a"), Clip(id="b"), Clip()],
        modality="vision",
        path=timed_table,
    ),
    "joined": case("joined", **REQUIRED["Joined"]),
    "covarep": case("covarep"),
    "covarep.quirks": case("covarep", quirks=True),
    "librosa": case("librosa"),
    "librosa.log_mel": case("librosa", features=["log_mel"], n_mels=8, deltas=0),
    "hf_audio": case("hf_audio", model=tiny_models.audio),
    "hf_audio.layers": case("hf_audio", model=tiny_models.audio, layers=[0, 1], combine="concatenate"),
    "facemesh": case("facemesh", GROWN_ROUNDING),
    "facemesh.landmarks": case("facemesh", GROWN_ROUNDING, landmarks=True, fps=10),
    "openface": case("openface", binary=stand_in),
    "openface.csv_dir": case("openface", csv_dir=openface_tables),
    "hf_vision": case("hf_vision", IN_CROPS, model=tiny_models.vision),
    "hf_vision.mean": case("hf_vision", IN_CROPS, model=tiny_models.vision, pooling="mean"),
    **{kind: published(kind) for kind in ("published_text", "published_audio", "published_vision")},
    "hmm": case(HmmAligner),
    "ctc": case(CtcAligner),
    "ctc.backup": case(BackupAligner),
    "aligner.reasons": Case(declared_versions(aligner.Aligner), recognised_reasons),
    "whisper": case(Whisper, clips=lambda _: [WHOLE, Clip()], model="openai/whisper-tiny"),
    **{f"method.{kind}": method(kind) for kind in METHODS},
    "method.own": method("examples.own_method:GatedFusion"),
    "stage.timing": Case([STAGE_VERSIONS["timing"]], timing),
    "stage.align": Case([STAGE_VERSIONS["align"]], pooling),
}
