import pytest

from tests.builders import corpora
from tests.builders.corpora import by_id, load


@pytest.mark.parametrize("layout", [{}, {"label_file": "Evaluation.txt", "one_tree": True}])
def test_the_label_is_the_raters_in_either_layout(tmp_path, layout):
    corpus = load("msp_improv", corpora.msp_improv(tmp_path, **layout))
    row = by_id(corpus)["MSP-IMPROV-S01A-M03-S-FM01"]
    assert (row.label, row.speaker, row.text) == ("happy", "M03", corpora.demo_clip(0)[1])
    assert row.audio.path.endswith("S01A-M03-S-FM01.wav")
    assert row.video.path.endswith("S01A-M03-S-FM01.avi")
    assert row.extras == {"activation": 2.6, "valence": 3.2, "dominance": 3.0}
    assert (len(corpus.utterances), len(corpus.folds), corpus.unmatched) == (25, 12, [])
    assert corpus.info.notes["rows left out"] == "12 rated X"


def test_mmins_subset_is_the_improvised_turns_of_a_second_or_more(tmp_path):
    corpus = load("msp_improv", corpora.msp_improv(tmp_path), subset="mmin", folds=6)
    assert {row.id[-6:] for row in corpus.utterances} == {"S-FM01"}
    assert [sorted(id_[16:19] for id_ in fold if fold[id_] == "test") for fold in corpus.folds] == [
        [f"F0{session}", f"M0{session}"] for session in range(1, 7)
    ]


def test_a_phonetic_alignment_is_not_taken_for_an_absent_transcript(tmp_path):
    name = "MSP-IMPROV-S01A-M03-S-FM01"
    (corpora.msp_improv(tmp_path) / "All_human_transcriptions" / f"{name}.txt").unlink()
    assert by_id(load("msp_improv", tmp_path))[name].text == ""
