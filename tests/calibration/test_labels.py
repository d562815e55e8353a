import json

import pytest

from otel_paef.calibration.labels import read_labels
from otel_paef.common.errors import InputError

FIRST = {"trace_id": "0a" * 16, "failed": True, "root_cause_span_ids": ["0b" * 8], "reason": "wrong café"}
SECOND = {"trace_id": "c" * 32, "failed": None}
CLEAN = f"{json.dumps(FIRST, ensure_ascii=False)}\n{json.dumps(SECOND)}\n"


def read(folder, data):
    (folder / "labels").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_labels(folder / "labels")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.strip(),
        CLEAN * 2,
        json.dumps([FIRST, SECOND], indent=2),
        CLEAN.replace("0a" * 16, " 0x" + "0A" * 16),
        CLEAN.replace('"0a', '"a').replace('"0b', '"b'),
        CLEAN.replace("true", '"TRUE"').replace("[", "").replace("]", ""),
        CLEAN.replace("null", 'null, "root_cause_span_ids": null'),
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it(saved, tmp_path):
    labels = read(tmp_path, saved)
    assert labels == read(tmp_path, CLEAN)
    assert (labels["0a" * 16].failed, labels["0a" * 16].root_cause_span_ids) == (True, {"0b" * 8})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "holds no labels"),
        ("trace_id,failed\nabc,true\n", "line 1: not a JSON object. Each label is one object"),
        (CLEAN + '{"trace_id": "ab", "fail": true}', "line 3: `failed` is missing"),
        (CLEAN.replace("true", '"maybe"'), "line 1: `failed` must be true, false or null"),
        (CLEAN.replace("c" * 32, "run-17"), "line 2: `trace_id` must be 32 hex digits"),
        (CLEAN.replace("0b" * 8, "0b" * 16), "line 1: `root_cause_span_ids` must be"),
        (CLEAN + CLEAN.replace("true", "false"), "line 3: trace 0a.* already has a different label"),
        (CLEAN[:-5], "line 2: .*JSON"),
    ],
    ids=range(8),
)
def test_a_bad_file_names_the_line_and_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
