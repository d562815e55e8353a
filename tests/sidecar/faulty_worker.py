"""A worker whose evaluation goes wrong in the way that a span's name asks for."""

import os
import signal
import time

from otel_paef.core import stages
from otel_paef.sidecar.workers.worker import evaluate, learn, read, set_up

__all__ = ["evaluate", "learn", "read", "set_up"]

examine = stages.examine
examined = set()


def faulty_examine(trace, found, context):
    data = b"".join(span.data for span in trace.spans)
    if b"fault:raise" in data:
        raise ValueError(data)
    if b"fault:die" in data:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"fault:hang" in data:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)  # As in compiled code, where no handler runs.
        time.sleep(120)
    if b"fault:stall" in data:
        time.sleep(120)
    if b"fault:hoard" in data:
        bytes(8 << 30)
    if b"fault:repeat" in data and data in examined:
        raise ValueError("These spans were evaluated before.")
    examined.add(data)
    return examine(trace, found, context)


stages.examine = faulty_examine
