import json
from uuid import UUID

import pytest

from otel_paef.calibration.labels import read_labels
from otel_paef.common.errors import InputError

FIRST = {"trace_id": "0a" * 16, "failed": True, "root_cause_span_ids": ["0b" * 8], "reason": "wrong café"}
SECOND = {"trace_id": "c" * 32, "failed": None}
CLEAN = f"{json.dumps(FIRST, ensure_ascii=False)}\n{json.dumps(SECOND)}\n"
TABLE = f"""trace_id,failed,root_cause_span_ids,reason
{"0a" * 16},true,{"0b" * 8},"wrong
café"
{"c" * 32},,,
"""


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
        CLEAN.replace("0a" * 16, str(UUID("0a" * 16))).replace(f'"{"0b" * 8}"', str(int("0b" * 8, 16))),
        TABLE,
        f"```csv\n{TABLE}```\n",
        TABLE.replace("\n", "\r\n").replace("true", "TRUE").encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("sep=;\nReview of May;;;\n\n" + TABLE.replace(",", ";") + ";;;\n").encode("cp1252"),
        TABLE.replace("trace_id,failed", "Trace ID, Failed").replace("true", "yes"),
        TABLE.replace("0a" * 16, f'"=""{"0a" * 16}"""').replace("0b" * 8, f"['{'0b' * 8}']"),
    ],
    ids=range(19),
)
def test_a_file_as_people_save_it(saved, tmp_path):
    labels = read(tmp_path, saved)
    assert labels == read(tmp_path, CLEAN)
    assert (labels["0a" * 16].failed, labels["0a" * 16].root_cause_span_ids) == (True, {"0b" * 8})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "holds no labels"),
        ("run,result\nabc,true\n", "line 1: neither JSON nor a table with a `trace_id` column"),
        ("trace_id,result\nabc,true\n", "line 2: `failed` is missing"),
        ("trace_id,failed,Failed\n", "line 1: two columns are named `failed`"),
        (TABLE + "ab,true,1,2,3", "line 5: more cells than the header"),
        (TABLE + 'ab,true,,"cut off', "line 5: unexpected end of data"),
        (TABLE.replace("0b" * 8, "1.23457E+15"), "a spreadsheet has rounded the id to 1.23457E"),
        (CLEAN + '{"trace_id": "ab", "fail": true}', "line 3: `failed` is missing"),
        (CLEAN.replace("true", '"maybe"'), "line 1: `failed` must be true, false or null"),
        (CLEAN.replace("c" * 32, ""), "line 2: `trace_id` must be the id of a trace"),
        (CLEAN.replace(f'"{"0b" * 8}"', "true"), "line 1: `root_cause_span_ids` must be"),
        (CLEAN + CLEAN.replace("true", "false"), "line 3: trace 0a.* already has a different label"),
        (CLEAN[:-5], "line 2: .*JSON"),
    ],
    ids=range(13),
)
def test_a_bad_file_names_the_line_and_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("groups", ["1 2; 3", '[[""1"", ""2""], [""3""]]', "1,2|3"])
def test_a_cell_lists_groups_of_span_ids(groups, tmp_path):
    (label,) = read(tmp_path, f'trace_id,failed,failed_span_groups\nab,1,"{groups}"').values()

    assert [sorted(map(int, group)) for group in label.failed_span_groups] == [[1, 2], [3]]
