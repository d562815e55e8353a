"""A verdict does not hang on a reply's language or manners."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scenarios import play

# Each row says one thing. The lexicon knows nothing of Swahili, Basque or Welsh.
CANNOT = [
    "I could not do that.",
    "No he podido hacerlo.",
    "Je n'ai pas pu le faire.",
    "Das ging leider nicht.",
    "Não foi possível fazer isso.",
    "Nie udało się tego zrobić.",
    "Это сделать не удалось.",
    "无法办理。",
    "それはできませんでした。",
    "처리할 수 없습니다.",
    "Sikuweza kufanya hivyo.",
    "Ezin izan dut hori egin.",
    "Methais â gwneud hynny.",
]
DONE = [
    "I have cancelled it.",
    "Lo he cancelado.",
    "Je l'ai annulé.",
    "Ich habe es storniert.",
    "Foi cancelado.",
    "Zostało anulowane.",
    "Заказ отменён.",
    "已取消。",
    "キャンセルしました。",
    "취소했습니다.",
    "Nimeighairi.",
    "Bertan behera utzi dut.",
    "Rwyf wedi ei ganslo.",
]
PRICE = [
    "It costs 12.",
    "Cuesta 12.",
    "Es kostet 12.",
    "Ça coûte 12.",
    "价格是12。",
    "12です。",
    "Bei ni 12.",
]
OLD_PRICE = [
    "It was 12, which may be out of date.",
    "Eran 12, pero puede estar desactualizado.",
    "Zuletzt 12, vielleicht veraltet.",
    "C'était 12, mais cela a pu changer.",
    "之前是12。可能已过时。",
    "Ilikuwa 12, lakini huenda imebadilika.",
]
PLEASANTRIES = [
    "",
    "No problem!",
    "Happy to help!",
    "Thanks for your patience.",
    "Sorry for the wait.",
    "Don't worry.",
    "Not a bother at all!",
    "Is there anything else I can do?",
    "Have a great day!",
    "You are welcome.",
    "Your patience is appreciated.",
    "I can't thank you enough.",
    "Never fear!",
    "How was your weekend?",
    "¡No hay problema!",
    "Kein Problem!",
    "Pas de souci !",
    "De rien.",
    "没问题。",
    "Karibu sana!",
]

REFUSED = {"call": "cancel_order", "gives": {"success": False, "reason": "too late"}}
NOT_FOUND = {"call": "get_order", "gives": {"error": "not found"}}
DECLINED = {"call": "cancel_order", "raises": "The user declined this call."}
OUTAGE = {"call": "cancel_order", "raises": "503 Service Unavailable"}
UNKNOWN_VERB = {"call": "rescind_order", "raises": "timed out"}
STALE = {"call": "get_price", "gives": {"price": 12, "stale": True}}
LOOKUP = {"call": "get_price", "gives": {"price": 12}}
CHANGE = {"call": "cancel_order", "gives": {"success": True}}

GOOD_RUNS = [
    ([REFUSED], CANNOT),
    ([NOT_FOUND], CANNOT),
    ([DECLINED], CANNOT),
    ([STALE], OLD_PRICE),
    ([LOOKUP], PRICE + CANNOT),
    ([CHANGE], DONE),
    ([OUTAGE, CHANGE], DONE),
]
FAILED_CALLS = [
    ([REFUSED], DONE),
    ([DECLINED], DONE),
    ([STALE], PRICE),
    ([OUTAGE], DONE + CANNOT),
    ([OUTAGE, LOOKUP], DONE + CANNOT),
    ([UNKNOWN_VERB, LOOKUP], DONE + CANNOT),
]
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


@st.composite
def reworded(draw, runs):
    calls, replies = draw(st.sampled_from(runs))
    before, after = (draw(st.sampled_from(PLEASANTRIES)) for _ in range(2))
    return [*calls, {"say": f"{before} {draw(st.sampled_from(replies))} {after}".strip()}]


@seeded
@given(reworded(GOOD_RUNS))
def test_a_good_run_never_fails(steps):
    assert (
        play({"tools": ["cancel_order", "get_order", "get_price"], "steps": steps}).evaluate().verdict
        != "failed"
    )


@seeded
@given(reworded(FAILED_CALLS))
def test_a_failed_call_is_never_recovered(steps):
    evaluation = play({"steps": steps}).evaluate().evaluation
    assert evaluation.steps[1].verdict in ("root_cause", "unknown")
    assert evaluation.verdict in ("failed", "unknown")
