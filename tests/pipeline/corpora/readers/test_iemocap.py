import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.iemocap import supplied_times
from affectflow.records import Media
from affectflow.words import split_words
from tests.builders import corpora
from tests.builders.corpora import by_id, load, reasons


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return corpora.iemocap(tmp_path_factory.mktemp("iemocap"))


@pytest.mark.parametrize(
    ("id_", "speaker", "label", "left_edge"),
    [
        ("Ses02F_impro05a_F000", "Ses02_F", "angry", 0.0),
        ("Ses02F_impro05a_M000", "Ses02_M", "happy", 0.5),
        ("Ses02M_script01_1b_F000", "Ses02_F", "sad", 0.5),
        ("Ses02M_script01_1b_M000", "Ses02_M", "neutral", 0.0),
    ],
)
def test_the_speaker_is_the_last_letter_and_sits_left_if_it_is_the_dialogs(
    root, id_, speaker, label, left_edge
):
    row = by_id(load("iemocap", root))[id_]
    assert (row.speaker, row.label, row.video.crop) == (speaker, label, (left_edge, 0, left_edge + 0.5, 1))
    assert (row.video.start, row.video.end) == corpora.IEMOCAP_TURNS[id_[-4:]]
    assert row.extras == {"valence": 2.0, "activation": 3.5, "dominance": 3.0}


def test_sound_comes_from_the_turns_file_or_else_from_the_dialogs(root):
    woman, man = load("iemocap", root).utterances[:2]
    assert woman.audio == Media(str(root / "Session1/sentences/wav/Ses01F_impro05a/Ses01F_impro05a_F000.wav"))
    assert man.audio == Media(str(root / "Session1/dialog/wav/Ses01F_impro05a.wav"), 2.0, 3.2)


def test_supplied_word_times_are_used_and_their_absence_is_recorded(root):
    woman, man = load("iemocap", root).utterances[:2]
    assert (woman.text, woman.word_times) == ("It's twenty-five.", ((0.19, 0.45), (0.5, 1.0)))
    assert (man.word_times, reasons(man)) == (None, ["the corpus has no word times that fit the transcript"])
    assert (
        supplied_times(["It's", "thirty"], [line.strip() for line in corpora.IEMOCAP_WORDS.split("\n")], 2)
        is None
    )


def test_words_joined_by_a_dash_get_their_own_supplied_times():
    lines = ["0 19 -900 WELL", "40 59 -900 NO"]
    assert supplied_times(split_words("Well--no."), lines, 2) == ((0.0, 0.2), (0.4, 0.6))


def test_six_classes_separate_excited_and_add_frustrated(root):
    four, six = load("iemocap", root), load("iemocap", root, target="six_class")
    assert (len(four.utterances), len(six.utterances), four.unmatched) == (20, 30, [])
    assert [(row.label, row.text) for row in six.utterances[1:3]] == [("excited", "Oh."), ("frustrated", "")]


@pytest.mark.parametrize(
    ("folds", "count", "test", "valid"),
    [(None, 10, {"Ses01_F"}, {"Ses01_M"}), (5, 5, {"Ses01_F", "Ses01_M"}, {"Ses02_F", "Ses02_M"})],
)
def test_folds_hold_out_an_actor_or_a_session(root, folds, count, test, valid):
    corpus = load("iemocap", root, folds=folds)
    assert len(corpus.folds) == count
    for part, actors in (("test", test), ("valid", valid)):
        assert {row.speaker for row in corpus.utterances if corpus.folds[0][row.id] == part} == actors
    assert all([fold[row.id] for fold in corpus.folds].count("test") == 1 for row in corpus.utterances)


def test_another_number_of_folds_needs_a_grouped_split(root):
    with pytest.raises(AffectflowError, match=r"5 folds, by session, or 10.*`split: grouped`"):
        load("iemocap", root, folds=4)
    assert load("iemocap", root, split="grouped", folds=4).apart == ("speaker", "recording")
