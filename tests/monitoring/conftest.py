import pytest
from pydantic import SecretStr

from otel_paef.store.settings import HistorySettings
from tests.store.traffic import Traffic
from tests.support.observer import Observer


@pytest.fixture
def traffic():
    made = Traffic()
    with made.observer:
        yield made


@pytest.fixture(params=["sqlite", "postgresql"])
def live(request, tmp_path):
    """A history on each database, with the options and the variables by which commands find it."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Observer(history=HistorySettings(url=url and SecretStr(url)), data_dir=tmp_path) as observer:
        made = Traffic(observer)
        made.location = SecretStr(url) if url else tmp_path
        made.options, made.env = ((), {"PAEF_HISTORY_URL": url}) if url else (("--data-dir", tmp_path), {})
        yield made
