from affectflow.features.audio.librosa import Librosa
from affectflow.features.extractor import Extractor
from affectflow.identity import declared_versions, departures


class Own(Librosa):
    version = "theirs"

    class Options(Librosa.Options):
        lexicon: str
        n_mels: int = 60
        scale: float = 2.0


def test_a_user_s_class_has_the_versions_of_the_built_ins_that_it_extends():
    assert declared_versions(Own) == [Librosa.version, Extractor.version]


def test_a_list_counts_as_the_tuple_that_it_is_validated_to():
    assert departures(Librosa.Options(features=list(Librosa.Options().features))) == {}
    assert departures(Librosa.Options(features=["pitch"])) == {"features": ["pitch"]}


def test_a_user_s_own_options_count_even_at_their_default_and_ours_do_not():
    assert departures(Own.Options(lexicon="a", deltas=2)) == {"lexicon": "a", "n_mels": 60, "scale": 2.0}
