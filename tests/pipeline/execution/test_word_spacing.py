from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.execution.job import Job
from affectflow.records import Clip, Target, Utterance
from affectflow.words import split_words


def test_texts_that_differ_only_in_spacing_are_cached_apart():
    one, other = Job.of(HmmAligner, {}).keys([Clip(split_words(text)) for text in ("很好", "很 好")])
    assert one != other


def test_a_reader_may_time_what_lies_between_spaces(tmp_path):
    class Own(Reader):
        def read(self):
            times = ((0.0, 0.2), (0.2, 0.8))
            rows = [Utterance(str(n), n, "我 喜欢", speaker=str(n), word_times=times) for n in range(10)]
            return Listing(Target("score"), rows)

    assert len(Own(Own.Options(root=tmp_path), tmp_path).load().utterances) == 10
