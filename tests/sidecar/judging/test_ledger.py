from collections import Counter

import pytest

from otel_paef.common.errors import InputError
from otel_paef.sidecar.judging import ledger
from otel_paef.sidecar.judging.ledger import FILE, FileLedger, FleetLedger


def test_a_file_of_version_1_is_read_and_old_minutes_are_forgotten(tmp_path):
    (tmp_path / FILE).write_text('{"version":1,"minutes":[[1,5],[1000,70]]}')
    FileLedger(tmp_path).add(1000, -20)
    assert FileLedger(tmp_path).since(0) == {1000: 50}


def test_a_damaged_file_starts_afresh_and_a_newer_one_is_refused(tmp_path, caplog):
    (tmp_path / FILE).write_bytes(b"\0\0")
    assert (FileLedger(tmp_path).since(0), "damaged" in caplog.text) == ({}, True)
    (tmp_path / FILE).write_text('{"version":2}')
    with pytest.raises(InputError, match="newer release"):
        FileLedger(tmp_path)


class Shared:
    def __init__(self):
        self.spent, self.is_down = Counter(), False

    def add(self, minute, tokens):
        self.since(minute)[minute] += tokens

    def since(self, minute):
        if self.is_down:
            raise OSError
        return self.spent


def test_what_is_spent_while_the_history_is_down_counts_at_once_and_is_shared_later(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "_RETRY_SECONDS", 0)
    shared = Shared()
    shared.add(7, 100)
    fleet = FleetLedger(FileLedger(tmp_path), shared)
    assert fleet.since(0) == {7: 100}
    shared.is_down = True
    fleet.add(7, 30)
    assert (fleet.since(0), shared.spent) == ({7: 130}, {7: 100})
    shared.is_down = False
    assert fleet.since(0) == shared.spent == {7: 130}
