"""The judge's queue. The spool keeps each waiting run with a ticket, from which a start rebuilds the queue.

`tickets` says what a ticket holds, `backlog` what waits, `pace` how fast the budget is spent, `ledger` what
was spent, and `queue` asks the judge.
"""
