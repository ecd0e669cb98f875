import os
import resource
import stat

import pytest

from affectflow.errors import AffectflowError
from affectflow.training.report import Result, write_report
from tests.builders.store import train_into

QUICK = {"epochs": 1}


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o027, 0o640)])
def test_a_checkpoint_follows_the_umask(score_store, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        train_into(tmp_path, score_store, "late_fusion", QUICK)
    finally:
        os.umask(before)
    files = [*tmp_path.glob("models/*/model.*"), *tmp_path.glob("state/fits/*/model.*")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [mode] * 3


def test_no_room_for_the_weights_or_any_later_file_is_said_plainly(score_store, tmp_path):
    def refusal(size, write):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(
                AffectflowError, match=r"(?s)Cannot write into .*too large.*has room"
            ) as raised:
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return str(raised.value)

    def train():
        return train_into(tmp_path, score_store, "late_fusion", QUICK)

    assert str(tmp_path / "state/fits") in refusal(20_000, train)
    assert not list(tmp_path.glob("state/fits/*/fit.json"))
    train()
    assert str(tmp_path / "models") in refusal(20_000, train)
    train()
    runs = [Result("own", "mine", score_store.layout.folder, tmp_path / "results")]
    assert str(tmp_path / "report") in refusal(20_000, lambda: write_report(runs, tmp_path / "report"))
