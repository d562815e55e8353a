import numpy as np
import pytest

from otel_paef.common.errors import InputError
from otel_paef.measures import paraphrases
from otel_paef.measures.settings import MeasureSettings
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.monitoring.files import FileWatcher
from tests.store.traffic import run

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(text):
    return np.array({"a": (1, 0), "b": (0.96, 0.28), "c": (0, 1)}[text[:1] or "a"], dtype=np.float32)


def test_close_requests_share_an_intent_unless_their_numbers_differ():
    known = paraphrases.Paraphrases(embed, threshold=0.85)
    assert [known.intent(text, text) for text in ("a 20", "b 20", "c 20", "b 2000")] == [
        "a 20",
        "a 20",
        "c 20",
        "b 2000",
    ]
    assert known.similarity("a 20", "b 20") == pytest.approx(0.96)


def test_a_negation_is_another_request():
    known = paraphrases.Paraphrases(embed, threshold=0.85)
    assert [known.intent(text, text) for text in ("a do", "a don't", "b do NOT")] == [
        "a do",
        "a don't",
        "a don't",
    ]


def test_the_oldest_request_is_forgotten(monkeypatch):
    monkeypatch.setattr(paraphrases, "CAPACITY", 2)
    known = paraphrases.Paraphrases(embed, threshold=0.85)
    assert [known.intent(text, text) for text in ("a", "c", "cc", "b")] == ["a", "c", "c", "b"]


def test_a_folder_without_a_model_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="embedding"):
        FileWatcher(MeasureSettings(embedding_model=str(tmp_path)))


def test_the_real_model_pairs_paraphrases():
    pytest.importorskip("onnxruntime", reason="needs the embeddings extra")
    hub = pytest.importorskip("huggingface_hub", reason="needs the embeddings extra")
    try:
        hub.hf_hub_download(MODEL, "tokenizer.json")
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    with FileHistory() as history:
        observer = FileWatcher(MeasureSettings(embedding_model=MODEL), history=history)
        for text, tool in (
            ("How do I reset my password?", "reset"),
            ("Where is my parcel?", "track"),
            ("How can I reset the password for my account?", "escalate"),
        ):
            observer.observe(run(request=str(len(text)), tool=tool), text)
        [reading] = observer.report().dimensions[-1].measures[0].series[0].readings
    assert (reading.size, reading.values["agreement_rate"]) == (1, 0)
    assert 0.85 < reading.values["similarity"] < 0.99
