"""Triage at work, and what is remembered about tests and metrics."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, false

from rigci.orchestrator.model.bisection import Batch
from rigci.orchestrator.model.triage import (
    Allowance,
    Cause,
    Experiment,
    Gauge,
    Loss,
    Mark,
    Measurement,
    Noise,
    Unavailable,
)
from rigci.orchestrator.store.tables.columns import (
    Choice,
    Id,
    Json,
    Time,
    Words,
    key,
    metadata,
    numbered,
    optional,
    owner,
    partial_index,
    required,
)

inquiries = Table(
    "inquiries",
    metadata,
    owner("job_id", "jobs", primary_key=True),
    required("scope", Words),
)

forewarnings = Table(
    "forewarnings",
    metadata,
    owner("job_id", "jobs", primary_key=True),
    required("scope", Words),
    required("heeded", Boolean),
    partial_index("unheeded_forewarnings", "scope", where="NOT heeded"),
)

experiments = numbered(
    "experiments",
    owner("job_id", "jobs"),
    required("experiment", Json(Experiment)),
    optional("run_id", Id),
    optional("trouble", Json(Unavailable)),
    required("deadline", Time),
    Index("experiments_by_job", "job_id"),
    Index("experiments_by_run", "run_id"),
)

bisections = Table(
    "bisections",
    metadata,
    owner("run_id", "runs", primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False, server_default="0"),
    required("scope", Words),
    required("job_id", Id),
    required("tests", Json(tuple[str, ...])),
    required("in_company", Boolean),
    required("marks", Json(dict[str, Mark])),
    optional("probe", Id),
    optional("deadline", Time),
    required("finished", Boolean),
    required("candidates", Json(tuple[str, ...])),
    required("title", Words),
    required("message", Words),
    optional("metric", Words),
    Column("samples", Json(tuple[Measurement, ...]), nullable=False, server_default="[]"),
    optional("before", Double),
    optional("after", Double),
    Column("unasked", Boolean, nullable=False, server_default=false()),
    Column("flaky", Boolean, nullable=False, server_default=false()),
    Column("batches", Json(tuple[Batch, ...]), nullable=False, server_default="[]"),
    optional("awaited", Json(Batch)),
    Column("evidence", Words, nullable=False, server_default=""),
    optional("pull", BigInteger),
    partial_index("open_bisections", "scope", where="NOT finished"),
)

levels = numbered(
    "levels",
    required("variant", BigInteger),
    required("metric", Words),
    required("repo", Words),
    required("flow", Words),
    required("job", Words),
    required("commit", Words),
    required("job_id", Id),
    required("cause", Choice(Cause)),
    required("actor", Words),
    required("value", Double),
    required("gauges", Json(dict[str, Gauge])),
    required("noise", Json(Noise)),
    optional("loss", Json(Loss)),
    Index("levels_by_variant", "variant"),
    Index("levels_by_flow", "repo", "flow"),
)

allowances = numbered(
    "allowances",
    required("repo", Words),
    required("commit", Words),
    required("variant", BigInteger),
    required("allowance", Json(Allowance)),
    Index("allowances_by_variant", "variant"),
)

series = Table(
    "series",
    metadata,
    key("variant", BigInteger),
    key("test_key", BigInteger),
    required("repo", Words),
    required("flow", Words),
    required("job", Words),
    required("inputs", Json(dict[str, str])),
    optional("soc", Words),
    required("virtual", Boolean),
    required("test", Words),
    required("runs", Integer),
    required("flakes", Integer),
    required("branch_runs", Integer),
    required("failures", Integer),
    optional("duration", Double),
    optional("failing_since", Words),
    optional("failing_since_run", Id),
    required("branch_run", Id),
    required("last_seen", Time),
    Index("series_by_test", "test_key"),
)

flakes = numbered(
    "flakes",
    required("variant", BigInteger),
    required("test_key", BigInteger),
    optional("branch_runs", Integer),
    required("symptom", Words),
    optional("device", Words),
    required("time", Time),
    Index("flakes_by_test", "variant", "test_key"),
)

withdrawals = Table(
    "withdrawals",
    metadata,
    key("serial", Words),
    required("time", Time),
    required("reason", Words),
)

mutes = Table(
    "mutes",
    metadata,
    key("repo", Words),
    key("test_key", BigInteger),
    required("test", Words),
    required("until", Time),
    required("actor", Words),
    required("reason", Words),
)
