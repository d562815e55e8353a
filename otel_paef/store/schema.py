"""The tables of history format 2."""

VERSION = 2
LAST_NS = 2**63 - 1
"""Span times are unsigned, and SQLite's integers are not."""

_SUBJECT = "service TEXT NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL"

UNCHANGED_SINCE_1 = (
    """CREATE TABLE outcomes (
        id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, trace_id TEXT NOT NULL UNIQUE,
        correctness REAL, proxy REAL, reward REAL,
        -- These are NULL until the run is seen.
        service TEXT, agent TEXT, end_ns INTEGER, confidence REAL, latencies TEXT
    )""",
    "CREATE INDEX graded ON outcomes (service, agent, end_ns) WHERE correctness IS NOT NULL",
    """CREATE INDEX payoffs ON outcomes (service, agent, end_ns)
        WHERE proxy IS NOT NULL AND reward IS NOT NULL""",
    f"""CREATE TABLE readings (
        id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, mode TEXT NOT NULL, {_SUBJECT}, signal TEXT NOT NULL,
        end_ns INTEGER NOT NULL, flagged INTEGER NOT NULL, reading TEXT NOT NULL
    )""",
    f"""CREATE TABLE monitors (
        {_SUBJECT}, stored_at REAL NOT NULL, state TEXT NOT NULL, PRIMARY KEY (service, agent, tool)
    )""",
    "CREATE INDEX monitors_by_age ON monitors (stored_at)",
    "CREATE TABLE hash_key (fingerprint TEXT NOT NULL)",
    f"CREATE TABLE relearn ({_SUBJECT})  -- monitors that a user has asked to start afresh",
)

NEW_IN_2 = (
    # Runs are counted by cohort, so that a million of them are one pass over a small index.
    """CREATE TABLE cohorts (
        id INTEGER PRIMARY KEY, service TEXT NOT NULL, agent TEXT NOT NULL, release TEXT NOT NULL,
        model TEXT NOT NULL, UNIQUE (service, agent, release, model)
    )""",
    # Only what runs are searched by. All else is in the record.
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, trace_id TEXT NOT NULL, cohort INTEGER NOT NULL,
        end_ns INTEGER NOT NULL, verdict TEXT NOT NULL,
        tools TEXT NOT NULL,  -- a JSON list
        conversation TEXT,
        signals TEXT,  -- a JSON list, or NULL with none
        score REAL, risk REAL, judged INTEGER NOT NULL,
        label TEXT,  -- a person's: good or bad
        correctness REAL,  -- the reported outcome's
        grade TEXT AS (coalesce(label, CASE correctness >= 0.5 WHEN 1 THEN 'good' WHEN 0 THEN 'bad' END))
    )""",
    "CREATE INDEX runs_of_trace ON runs (trace_id)",
    "CREATE INDEX runs_in_time ON runs (end_ns, cohort, verdict)",
    "CREATE INDEX runs_of_cohort ON runs (cohort, verdict, end_ns)",
    "CREATE INDEX runs_of_conversation ON runs (conversation, end_ns) WHERE conversation IS NOT NULL",
    "CREATE INDEX runs_with_signals ON runs (end_ns) WHERE signals IS NOT NULL",
    "CREATE INDEX runs_of_grade ON runs (grade, end_ns, verdict) WHERE grade IS NOT NULL",
    "CREATE INDEX runs_to_learn_from ON runs (cohort, grade, judged) WHERE grade IS NOT NULL OR judged",
    """CREATE INDEX runs_to_review ON runs (risk DESC, score, end_ns DESC)
        WHERE grade IS NULL AND verdict != 'failed' AND (risk IS NOT NULL OR score < 5)""",
    # Each record is an otel_paef.v1.Evaluation as a Zstandard frame with a checksum.
    "CREATE TABLE records (run INTEGER PRIMARY KEY, record BLOB NOT NULL)",
    # One row for each run and group.
    """CREATE TABLE failures (
        group_id TEXT NOT NULL, end_ns INTEGER NOT NULL, run INTEGER NOT NULL, cohort INTEGER NOT NULL,
        user TEXT, tokens INTEGER, PRIMARY KEY (group_id, end_ns, run)
    ) WITHOUT ROWID""",
    "CREATE INDEX failures_of_cohort ON failures (group_id, cohort, end_ns, user, tokens)",
    "CREATE INDEX failures_of_run ON failures (run)",
    """CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
        DELETE FROM records WHERE run = old.id;
        DELETE FROM failures WHERE run = old.id;
        DELETE FROM cohorts WHERE id = old.cohort
            AND NOT EXISTS (SELECT 1 FROM runs WHERE cohort = old.cohort);
    END""",
    # A group outlives its runs. Its step type and evidence are those of the latest.
    """CREATE TABLE groups (
        id TEXT PRIMARY KEY, service TEXT NOT NULL, agent TEXT NOT NULL, rule TEXT NOT NULL,
        category TEXT NOT NULL, tool TEXT NOT NULL, argument TEXT NOT NULL, title TEXT NOT NULL,
        step_type TEXT NOT NULL, evidence TEXT NOT NULL, first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL,
        returned_ns INTEGER,  -- when it last came back after it had stopped
        stored_at REAL NOT NULL
    )""",
    "CREATE INDEX groups_by_age ON groups (stored_at)",
    """CREATE TABLE mutes (
        group_id TEXT NOT NULL, in_settings INTEGER NOT NULL, PRIMARY KEY (group_id, in_settings)
    )""",
    # Each rise and each clearing. Ids are never reused, so that a reader can keep its place by them.
    """CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, stored_at REAL NOT NULL, end_ns INTEGER NOT NULL,
        key TEXT NOT NULL, raised INTEGER NOT NULL, alert TEXT NOT NULL
    )""",
    "CREATE INDEX alerts_of_key ON alerts (key)",
    # What waits for a webhook or for a backend's API. `run` is set on a score, which a later one replaces.
    """CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, feed TEXT NOT NULL, name TEXT NOT NULL, run TEXT,
        stored_at REAL NOT NULL, due_at REAL NOT NULL, attempts INTEGER NOT NULL, message BLOB NOT NULL,
        UNIQUE (run, name)
    )""",
    "CREATE INDEX outbox_of_recipient ON outbox (feed, name)",
    f"""CREATE TABLE unwatched (
        {_SUBJECT}, observations INTEGER NOT NULL, first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL,
        stored_at REAL NOT NULL, PRIMARY KEY (service, agent, tool)
    )""",
)
