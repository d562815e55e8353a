"""A small agent whose runs go through the real rules."""

from dataclasses import replace

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.vocabulary import Category
from otel_paef.rules.own.declaration import DeclaredRule
from otel_paef.testing import Agent

START_NS = 1_790_000_000 * 10**9
LIMIT = DeclaredRule("refund", require="args.amount < 100", title="refunds too much")
NO_CASH = DeclaredRule("refund", never="args.cash", title="pays cash")


def evaluated(amount=5, cash=False, error=None, chance=None, content=True, cascades=False, **settings):
    """With a `chance` the judge has read it, and blames the reply. Without `cascades` it feeds no FM-1."""
    agent = Agent(f"Refund {amount}.", service="shop", content=content)
    agent.call("refund", {"amount": amount, "cash": cash}, None if error else "done", error=error)
    reply = agent.say("Refunded.")
    blame = Finding(reply.id, JUDGE, 1.0, Category.SCOPE_ERROR, "It is wrong.", "works on the wrong task")
    judge = {} if chance is None else {"judged": [blame], "chance": chance}
    run = agent.evaluate(**judge, **settings).evaluation
    return run if cascades else replace(run, cascade=None)


def at(minute, run, **fields):
    """A copy that is another trace's."""
    end_ns = START_NS + minute * 60 * 10**9
    return replace(run, trace_id=f"{minute + 1:032x}", start_ns=end_ns - 10**9, end_ns=end_ns, **fields)


def stream(first, last, good, bad=None, every=0, **fields):
    return [at(n, bad if every and n % every == 0 else good, **fields) for n in range(first, last)]
