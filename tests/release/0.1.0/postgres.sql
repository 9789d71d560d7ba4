SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.approvals (
    repo text NOT NULL,
    commit text NOT NULL,
    actor text NOT NULL,
    "time" double precision NOT NULL
);
CREATE TABLE public.artifacts (
    attempt_id bigint NOT NULL,
    "position" integer NOT NULL,
    path text NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    mode integer NOT NULL
);
CREATE TABLE public.attempts (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    run_id bigint NOT NULL,
    scope text NOT NULL,
    shard integer NOT NULL,
    worker text NOT NULL,
    device text,
    soc text,
    virtual boolean NOT NULL,
    live boolean NOT NULL,
    status text NOT NULL,
    reason text,
    message text NOT NULL,
    nonce text,
    stopping boolean NOT NULL,
    placed double precision NOT NULL,
    started double precision,
    finished double precision,
    lease_until double precision NOT NULL,
    steps text NOT NULL,
    metrics text NOT NULL,
    summary text NOT NULL,
    tries integer NOT NULL
);
CREATE SEQUENCE public.attempts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.attempts_id_seq OWNED BY public.attempts.id;
CREATE TABLE public.audit (
    id bigint NOT NULL,
    "time" double precision NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    detail text NOT NULL
);
CREATE SEQUENCE public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_id_seq OWNED BY public.audit.id;
CREATE TABLE public.bisections (
    run_id bigint NOT NULL,
    scope text NOT NULL,
    job_id bigint NOT NULL,
    tests text NOT NULL,
    in_company boolean NOT NULL,
    marks text NOT NULL,
    probe bigint,
    deadline double precision,
    finished boolean NOT NULL,
    candidates text NOT NULL,
    title text NOT NULL,
    message text NOT NULL
);
CREATE TABLE public.cursors (
    name text NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.deliveries (
    id bigint NOT NULL,
    repo text NOT NULL,
    delivery text NOT NULL,
    event text NOT NULL,
    hint text NOT NULL,
    received double precision NOT NULL,
    pending boolean NOT NULL
);
CREATE SEQUENCE public.deliveries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.deliveries_id_seq OWNED BY public.deliveries.id;
CREATE TABLE public.devices (
    scope text NOT NULL,
    serial text NOT NULL,
    worker text NOT NULL,
    report text NOT NULL,
    present boolean NOT NULL,
    healthy boolean NOT NULL,
    unchecked bigint,
    quarantine text,
    reserved_by text,
    reserved_until double precision,
    note text NOT NULL,
    last_kin text NOT NULL
);
CREATE TABLE public.experiments (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    experiment text NOT NULL,
    run_id bigint,
    trouble text,
    deadline double precision NOT NULL
);
CREATE SEQUENCE public.experiments_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.experiments_id_seq OWNED BY public.experiments.id;
CREATE TABLE public.flakes (
    id bigint NOT NULL,
    variant bigint NOT NULL,
    test_key bigint NOT NULL,
    branch_runs integer,
    symptom text NOT NULL,
    device text,
    "time" double precision NOT NULL
);
CREATE SEQUENCE public.flakes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.flakes_id_seq OWNED BY public.flakes.id;
CREATE TABLE public.incidents (
    id bigint NOT NULL,
    repo text,
    title text NOT NULL,
    url text,
    blocking boolean NOT NULL,
    opened double precision NOT NULL,
    opened_by text NOT NULL,
    closed double precision,
    closed_by text
);
CREATE SEQUENCE public.incidents_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.incidents_id_seq OWNED BY public.incidents.id;
CREATE TABLE public.inquiries (
    job_id bigint NOT NULL,
    scope text NOT NULL
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    scope text NOT NULL,
    name text NOT NULL,
    spec text NOT NULL,
    fingerprint text,
    unstable boolean NOT NULL,
    stage text NOT NULL,
    dirty boolean NOT NULL,
    halt text,
    status text NOT NULL,
    reason text,
    message text NOT NULL,
    blocking boolean NOT NULL,
    usable boolean NOT NULL,
    source_id bigint,
    findings text NOT NULL,
    queued double precision,
    finished double precision
);
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.leases (
    name text NOT NULL,
    holder text NOT NULL,
    until double precision NOT NULL
);
CREATE TABLE public.mutes (
    repo text NOT NULL,
    test_key bigint NOT NULL,
    test text NOT NULL,
    until double precision NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.needs (
    job_id bigint NOT NULL,
    needed_id bigint NOT NULL
);
CREATE TABLE public.notices (
    id bigint NOT NULL,
    repo text NOT NULL,
    key text NOT NULL,
    text text NOT NULL,
    created double precision NOT NULL,
    sent double precision
);
CREATE SEQUENCE public.notices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.notices_id_seq OWNED BY public.notices.id;
CREATE TABLE public.outbox (
    id bigint NOT NULL,
    repo text NOT NULL,
    key text NOT NULL,
    post text NOT NULL,
    urgency integer NOT NULL,
    version bigint NOT NULL,
    due double precision,
    sent double precision,
    pace text,
    remote_id bigint,
    failures integer NOT NULL,
    error text NOT NULL,
    changed double precision NOT NULL
);
CREATE SEQUENCE public.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.outbox_id_seq OWNED BY public.outbox.id;
CREATE TABLE public.pulls (
    repo text NOT NULL,
    number bigint NOT NULL,
    queue text NOT NULL,
    head text NOT NULL,
    open boolean NOT NULL,
    state text NOT NULL,
    looked double precision NOT NULL,
    changes bigint NOT NULL
);
CREATE TABLE public.queue (
    job_id bigint NOT NULL,
    shard integer NOT NULL,
    run_id bigint NOT NULL,
    scope text NOT NULL,
    demand text NOT NULL,
    rank double precision NOT NULL,
    since double precision NOT NULL,
    patience double precision NOT NULL,
    unserved_since double precision,
    files text NOT NULL,
    kin text NOT NULL
);
CREATE TABLE public.refs (
    repo text NOT NULL,
    ref text NOT NULL,
    commit text NOT NULL
);
CREATE TABLE public.results (
    attempt_id bigint NOT NULL,
    "position" integer NOT NULL,
    test text NOT NULL,
    test_key bigint NOT NULL,
    "group" text NOT NULL,
    step bigint NOT NULL,
    number bigint NOT NULL,
    alone boolean NOT NULL,
    status text NOT NULL,
    duration double precision,
    message text NOT NULL,
    file text,
    line bigint,
    log_offset bigint
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    scope text NOT NULL,
    repo text NOT NULL,
    flow text NOT NULL,
    commit text NOT NULL,
    title text NOT NULL,
    actor text NOT NULL,
    event text NOT NULL,
    branch text,
    tag text,
    pr bigint,
    fork boolean NOT NULL,
    base_branch text,
    target text,
    base text,
    snapshot boolean NOT NULL,
    purpose text NOT NULL,
    priority text NOT NULL,
    key text,
    avoid text NOT NULL,
    secrets boolean NOT NULL,
    rerun_of bigint,
    options text NOT NULL,
    inputs text NOT NULL,
    partial boolean NOT NULL,
    status text NOT NULL,
    reason text,
    message text NOT NULL,
    blocking boolean NOT NULL,
    cancelled_by text,
    created double precision NOT NULL,
    finished double precision,
    revision bigint NOT NULL
);
CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.schedules (
    id bigint NOT NULL,
    repo text NOT NULL,
    flow text NOT NULL,
    cron text NOT NULL,
    timezone text NOT NULL,
    served double precision NOT NULL,
    last_tick double precision,
    last_run bigint,
    paused_by text,
    trouble text NOT NULL
);
CREATE SEQUENCE public.schedules_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.schedules_id_seq OWNED BY public.schedules.id;
CREATE TABLE public.series (
    variant bigint NOT NULL,
    test_key bigint NOT NULL,
    repo text NOT NULL,
    flow text NOT NULL,
    job text NOT NULL,
    inputs text NOT NULL,
    soc text,
    virtual boolean NOT NULL,
    test text NOT NULL,
    runs integer NOT NULL,
    flakes integer NOT NULL,
    branch_runs integer NOT NULL,
    failures integer NOT NULL,
    duration double precision,
    failing_since text,
    failing_since_run bigint,
    branch_run bigint NOT NULL,
    last_seen double precision NOT NULL
);
CREATE TABLE public.shard_durations (
    job_id bigint NOT NULL,
    durations text NOT NULL
);
CREATE TABLE public.tokens (
    id bigint NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    digest text NOT NULL,
    created double precision NOT NULL,
    revoked double precision
);
CREATE SEQUENCE public.tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;
CREATE TABLE public.watched (
    repo text NOT NULL,
    flow text NOT NULL,
    event text NOT NULL,
    branch text NOT NULL,
    run_id bigint NOT NULL
);
CREATE TABLE public.withdrawals (
    serial text NOT NULL,
    "time" double precision NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.workers (
    scope text NOT NULL,
    name text NOT NULL,
    instance text NOT NULL,
    replaced text,
    sequence bigint NOT NULL,
    version text NOT NULL,
    slots integer NOT NULL,
    labels text NOT NULL,
    forks boolean NOT NULL,
    online boolean NOT NULL,
    draining boolean NOT NULL,
    drained_by text,
    trouble text NOT NULL,
    seen double precision NOT NULL,
    deaf_since double precision
);
ALTER TABLE ONLY public.attempts ALTER COLUMN id SET DEFAULT nextval('public.attempts_id_seq'::regclass);
ALTER TABLE ONLY public.audit ALTER COLUMN id SET DEFAULT nextval('public.audit_id_seq'::regclass);
ALTER TABLE ONLY public.deliveries ALTER COLUMN id SET DEFAULT nextval('public.deliveries_id_seq'::regclass);
ALTER TABLE ONLY public.experiments ALTER COLUMN id SET DEFAULT nextval('public.experiments_id_seq'::regclass);
ALTER TABLE ONLY public.flakes ALTER COLUMN id SET DEFAULT nextval('public.flakes_id_seq'::regclass);
ALTER TABLE ONLY public.incidents ALTER COLUMN id SET DEFAULT nextval('public.incidents_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
ALTER TABLE ONLY public.notices ALTER COLUMN id SET DEFAULT nextval('public.notices_id_seq'::regclass);
ALTER TABLE ONLY public.outbox ALTER COLUMN id SET DEFAULT nextval('public.outbox_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.schedules ALTER COLUMN id SET DEFAULT nextval('public.schedules_id_seq'::regclass);
ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);
COPY public.alembic_version (version_num) FROM stdin;
0001
\.
COPY public.approvals (repo, commit, actor, "time") FROM stdin;
\.
COPY public.artifacts (attempt_id, "position", path, sha256, size, mode) FROM stdin;
1	0	out/kernel.sh	12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f	18	493
\.
COPY public.attempts (id, job_id, run_id, scope, shard, worker, device, soc, virtual, live, status, reason, message, nonce, stopping, placed, started, finished, lease_until, steps, metrics, summary, tries) FROM stdin;
1	1	1		1	lab-1	\N	\N	f	f	passed	\N		8f0aec3fb07cf8d4e91bea139b4329a9	f	1736164833.211861	1736164833.238028	1736164833.360969	1736164893.238028	[{"index":null,"kind":"checkout","name":"Check out b2d0bf7b348b","status":"passed","reason":null,"message":"","exit_code":null,"start":0.002810971999906542,"duration":0.05156815200007259,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","status":"passed","reason":null,"message":"","exit_code":0,"start":0.05454442899986134,"duration":0.016723785000067437,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"upload","name":"Keep the artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.07137177099980363,"duration":0.02605283100001543,"log_offset":107,"log_line":4,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		0
2	2	1		1	lab-1	sim-1	SM8650	t	f	passed	\N		9454cd672d5799e89028610fe7f6dfa3	f	1736164833.378299	1736164833.389029	1736164833.572945	1736164893.389029	[{"index":null,"kind":"checkout","name":"Check out b2d0bf7b348b","status":"passed","reason":null,"message":"","exit_code":null,"start":0.023177990000021964,"duration":0.027335946999983207,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.05067718399982368,"duration":0.015510496000160856,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.06628965400000197,"duration":0.07076090099985777,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
3	4	2		1	lab-1	sim-1	SM8650	t	f	passed	\N		a4ea360eb5ef4c3a98ce7745cad9c851	f	1736164835.255044	1736164835.263306	1736164835.441061	1736164895.263306	[{"index":null,"kind":"checkout","name":"Check out 90c80d51e0be","status":"passed","reason":null,"message":"","exit_code":null,"start":0.03233833199988112,"duration":0.06757876100004978,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.10006161699993754,"duration":0.008229500999959782,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.10842591699997683,"duration":0.020500205999951504,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		5
4	6	3		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: relu	e96c599a35b8a80365dec3d8617d7977	f	1736164835.763811	1736164835.772765	1736164835.99029	1736164895.772765	[{"index":null,"kind":"checkout","name":"Check out 14dde80d8674","status":"passed","reason":null,"message":"","exit_code":null,"start":0.01444025499995405,"duration":0.06945039600009295,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.08403628399992158,"duration":0.01411806200007959,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: relu","exit_code":null,"start":0.0983370599999489,"duration":0.04959519400017598,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: relu","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"not ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"ok 2 - pool","line":13,"offset":189,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
5	8	4		1	lab-1	sim-1	SM8650	t	f	passed	\N		5102bac227aec6e29ce20899f6fb86ba	f	1736164836.071619	1736164836.080262	1736164836.226027	1736164896.080262	[{"index":null,"kind":"checkout","name":"Check out 55951de10efb","status":"passed","reason":null,"message":"","exit_code":null,"start":0.01474958499989043,"duration":0.05397986699995272,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.06890681799995946,"duration":0.009908311999879515,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.07894950699983383,"duration":0.019885540000132096,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		5
6	10	5		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	1eb2942339977ed44e625017ffcdc562	f	1736164836.45812	1736164836.472169	1736164836.688254	1736164896.472169	[{"index":null,"kind":"checkout","name":"Check out 6e5a665d01ef","status":"passed","reason":null,"message":"","exit_code":null,"start":0.013757399000041914,"duration":0.07331924200002504,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.08718774099997972,"duration":0.009997386000122788,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.09736116800013406,"duration":0.05700203999981568,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
7	12	6		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	cd7ff450a716e669811a2a1b1686c881	f	1736164837.305961	1736164837.313383	1736164837.500691	1736164897.313383	[{"index":null,"kind":"checkout","name":"Check out 6e5a665d01ef","status":"passed","reason":null,"message":"","exit_code":null,"start":0.021770955999954822,"duration":0.027818085000035353,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.04970139199986079,"duration":0.009608518000050026,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.059444972999926904,"duration":0.06507269899998391,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
8	14	7		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	8147898c785c0d90983a3f0c435ade41	f	1736164837.606514	1736164837.614743	1736164837.862002	1736164897.614743	[{"index":null,"kind":"checkout","name":"Check out 31654105fbe6","status":"passed","reason":null,"message":"","exit_code":null,"start":0.011149462000048516,"duration":0.05380847700007507,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.06503767599997445,"duration":0.01212042600013774,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.07725939200008725,"duration":0.09992207100003725,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
9	16	8		1	lab-1	sim-1	SM8650	t	f	passed	\N		430999e4323a8e46ce10c87bf3be6b4e	f	1736164837.91256	1736164837.923748	1736164838.104609	1736164898.061804	[{"index":null,"kind":"checkout","name":"Check out 55951de10efb","status":"passed","reason":null,"message":"","exit_code":null,"start":0.01198848000012731,"duration":0.051850709000063944,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.06393587200000184,"duration":0.022437328000023626,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.08647416200005864,"duration":0.020141924999961702,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		5
10	18	9		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	3 tests failed: relu, pool, driver	b1c47c672ceef776feb15a6bc757f7ba	f	1736164840.261755	1736164840.293653	1736164840.718677	1736164900.293653	[{"index":null,"kind":"checkout","name":"Check out 6536dcd36256","status":"passed","reason":null,"message":"","exit_code":null,"start":0.06301793199986605,"duration":0.10309831200015651,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.16619544900004257,"duration":0.01767176999987896,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"3 tests failed: relu, pool, driver","exit_code":null,"start":0.1840584100000342,"duration":0.147425124999927,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":116,"specific":false},{"text":"not ok 4 - driver","line":8,"offset":128,"specific":false},{"text":"ok 5 - timer","line":9,"offset":146,"specific":false},{"text":"try 2 of 2: relu, pool, driver","line":10,"offset":159,"specific":false},{"text":"1..5","line":11,"offset":190,"specific":false},{"text":"not ok 1 - relu","line":12,"offset":195,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":211,"specific":false},{"text":"ok 3 - conv","line":14,"offset":227,"specific":false},{"text":"not ok 4 - driver","line":15,"offset":239,"specific":false},{"text":"ok 5 - timer","line":16,"offset":257,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
11	21	11		1	lab-1	\N	\N	f	f	passed	\N		9e27826fc1cb764c259972b3aba46d0d	f	1736251210.913801	1736251211.009363	1736251211.218791	1736251271.009363	[{"index":null,"kind":"checkout","name":"Check out 6e5a665d01ef","status":"passed","reason":null,"message":"","exit_code":null,"start":0.0047421880001365935,"duration":0.11340498399999888,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"run","name":"echo soaked","status":"passed","reason":null,"message":"","exit_code":0,"start":0.11828386100000898,"duration":0.019322533000149633,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		0
12	22	12		1	lab-1	\N	\N	f	f	failed	tests-failed	1 test failed: gelu	8de10049cff91bb18ce8e7158a44eef4	f	1736251211.742241	1736251211.847756	1736251212.481678	1736251271.847756	[{"index":null,"kind":"checkout","name":"Check out 551221521fe5","status":"passed","reason":null,"message":"","exit_code":null,"start":0.021583639000027688,"duration":0.25821068299978833,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"echo 1..1; echo \\"not ok 1 - gelu\\"","status":"failed","reason":"tests-failed","message":"1 test failed: gelu","exit_code":null,"start":0.2799123249999411,"duration":0.26294439799994507,"log_offset":27,"log_line":2,"errors":[{"text":"1..1","line":3,"offset":65,"specific":false},{"text":"not ok 1 - gelu","line":4,"offset":70,"specific":false}],"executed":{"":1},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		1
\.
COPY public.audit (id, "time", actor, action, subject, detail) FROM stdin;
1	1736164825.036551	admin	token-create	admin	admin
2	1736164827.000044	admin	token-create	lab-1	worker
3	1736164834.590975	admin	mute	driver	in project until 2099-01-01 23:59 UTC. a driver bug
4	1736164834.974082	admin	open-incident	incident 1	The lab is moving
\.
COPY public.bisections (run_id, scope, job_id, tests, in_company, marks, probe, deadline, finished, candidates, title, message) FROM stdin;
3		6	["relu"]	f	{}	14	1736856013.168517	f	[]		trying 14dde80
5		10	["pool"]	f	{"6e5a665d01ef539c2aa29d86c89aab3eac526bda":"bad","b2d0bf7b348b576b1dd5a289ad5100f8d16a6f56":"good","31654105fbe60ab46bc1818dc091b0e5ba623d83":"bad","55951de10efb49ea54cc1e3bbe5fac9797a07d7a":"good"}	\N	\N	t	["31654105fbe60ab46bc1818dc091b0e5ba623d83"]	Fuse pooling	3165410 is the first bad commit
\.
COPY public.cursors (name, revision) FROM stdin;
forges	1736251213222
alerts	1736251213222
expired-logs	159451205
\.
COPY public.deliveries (id, repo, delivery, event, hint, received, pending) FROM stdin;
\.
COPY public.devices (scope, serial, worker, report, present, healthy, unchecked, quarantine, reserved_by, reserved_until, note, last_kin) FROM stdin;
	sim-1	lab-1	{"serial":"sim-1","kind":"virtual","soc":"SM8650","labels":[],"virtual":true,"state":"ready","detail":"","battery":null,"temperature":null,"free_bytes":80687038464,"holds":[]}	t	t	\N	\N	\N	\N		project/ci/unit
\.
COPY public.experiments (id, job_id, experiment, run_id, trouble, deadline) FROM stdin;
2	22	{"purpose":"base","selection":{"tests":["gelu"],"repeat":1,"retries":null},"on":null,"avoid":[],"subjects":[[12,"echo 1..1; echo \\"not ok 1 - gelu\\"","gelu"]],"turn":1}	13	\N	1736856012.62611
\.
COPY public.flakes (id, variant, test_key, branch_runs, symptom, device, "time") FROM stdin;
1	-1315089396720997393	4397155813001957257	1	e3b0c44298fc1c14	sim-1	1736164833.59241
\.
COPY public.incidents (id, repo, title, url, blocking, opened, opened_by, closed, closed_by) FROM stdin;
1	\N	The lab is moving	\N	f	1736164834.974082	admin	\N	\N
\.
COPY public.inquiries (job_id, scope) FROM stdin;
22	
\.
COPY public.jobs (id, run_id, scope, name, spec, fingerprint, unstable, stage, dirty, halt, status, reason, message, blocking, usable, source_id, findings, queued, finished) FROM stdin;
1	1		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164833.189427	1736164833.367815
2	1		unit	{"repo":"project","flow":"ci","tree":"32efae3ef78c2c3d55da8349c9b644ed11abaaad","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	157e911b4a3b4f8db5caa20bffd2b3b04311be9ae4064905abf14de3120c4a34	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":4,"failed":0,"skipped":0,"flaky":1},"groups":[],"failures":[{"test":"timer","verdict":"flaky","blocking":false,"message":"","evidence":"passed on try 2; this is the first time it flakes, so check that the change is not the cause","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":2,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164833.374946	1736164833.599441
3	2		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164835.237411	1736164835.245572
4	2		unit	{"repo":"project","flow":"ci","tree":"1ff8e389686cf6e47e20cecd80681ea53c1947af","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	f0c9dbeef16b7841ba4bd9a19d3c47888f81669ac1a675bd69e17d7017e13574	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":5,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164835.249287	1736164835.455271
5	3		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164835.738058	1736164835.754404
23	13		check	{"repo":"project","flow":"spare","tree":"32efae3ef78c2c3d55da8349c9b644ed11abaaad","job":{"name":"check","key":"check","steps":[{"kind":"test","name":"echo 1..1; echo \\"ok 1 - gelu\\"","command":"echo 1..1; echo \\"ok 1 - gelu\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":["spare"],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":["gelu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	c0aae73ceaa22d616b1e0544ac63320d5921595ed734ef3eda5af7c2435562ce	f	active	f	\N	queued	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251212.660064	\N
6	3		unit	{"repo":"project","flow":"ci","tree":"6293cff8c0a29f8edf326e978c0bdf95391c2995","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	c853b0e77cf1e6abc933a194b09ba41655ae3abf6efd3dbf7bf8071b9e72c572	f	done	f	\N	failed	tests-failed	1 test failed	t	f	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"relu","verdict":"new","blocking":true,"message":"","evidence":"passed on 55951de","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":4,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":"b2d0bf7b348b576b1dd5a289ad5100f8d16a6f56"}	1736164835.760518	1736164836.288418
7	4		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164836.062729	1736164836.066842
8	4		unit	{"repo":"project","flow":"ci","tree":"2003f09e8f53245236abce5a1155fae46215d5fe","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["relu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	299d762a37255891b0e2b39d8b1103c55f3fce4815b37368e1deb7e829f51792	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":5,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164836.06912	1736164836.232371
9	5		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164836.438679	1736164836.45056
10	5		unit	{"repo":"project","flow":"ci","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	2da3547ec29ae17166f4273795cebc8b32d8d931d38be7eb0fbdc682fb416bc6	f	done	f	\N	failed	tests-failed	1 test failed	t	f	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"pool","verdict":"unclassified","blocking":true,"message":"","evidence":"there is no base to compare with","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":6,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164836.453695	1736164836.708406
11	6		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 5 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.298332	1736164837.300903
12	6		unit	{"repo":"project","flow":"ci","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	acad9f0bbab130f0ab16b2789bc89802670c9ea6e19a338aa2fb1f5013c1d7a3	f	done	f	\N	failed	tests-failed		t	t	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.303334	1736164837.508025
13	7		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.594068	1736164837.600624
14	7		unit	{"repo":"project","flow":"ci","tree":"88c0aa994833589ac8afb57fc2e3643f2850bf4f","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	6a1ff6147634c439b1f08f7f5398deaada30be1a8868f0231644f0cfd935ecec	f	done	f	\N	failed	tests-failed		t	t	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.603397	1736164837.867487
15	8		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 4 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.905312	1736164837.907143
16	8		unit	{"repo":"project","flow":"ci","tree":"2003f09e8f53245236abce5a1155fae46215d5fe","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	2015046de42b0225be643e5e90d78046fa9fde5e364a66ac60271e3f890facf4	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":5,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164837.909276	1736164838.111638
17	9		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":1,"fork":false}}	a111bfe0f3bb05576042909e22a28856595aadfc56fc355e2af134972aef6394	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164840.248567	1736164840.25613
18	9		unit	{"repo":"project","flow":"ci","tree":"4393ebc678c0d2d9615df809d61a50a5606b987d","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":1,"fork":false}}	312c4b5f836865c2097225a8b15cb728e0d541d9c99f4eebc79d22b3d6b7a76e	f	done	f	\N	failed	tests-failed	3 tests failed	t	f	\N	{"tests":{"passed":2,"failed":3,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"relu","verdict":"new","blocking":true,"message":"","evidence":"passed on 6e5a665","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":10,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""},{"test":"pool","verdict":"broken-trunk","blocking":false,"message":"","evidence":"failed the same way on 6e5a665, twice","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":10,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""},{"test":"driver","verdict":"unstable","blocking":false,"message":"","evidence":"muted by admin until 2099-01-01 23:59 UTC: a driver bug","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":10,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":"6e5a665d01ef539c2aa29d86c89aab3eac526bda"}	1736164840.257772	1736164840.751683
19	10		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":2,"fork":true}}	\N	f	held	f	\N	awaiting-approval	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	\N	\N
20	10		unit	{"repo":"project","flow":"ci","tree":"fc4217a16710f5231fa365f0656e178d1f8000ce","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":2,"fork":true}}	\N	f	held	f	\N	awaiting-approval	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	\N	\N
21	11		soak	{"repo":"project","flow":"nightly","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"soak","key":"soak","steps":[{"kind":"run","name":"echo soaked","command":"echo soaked","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	0ee8b9726c7e8d566267a65c1f98428d936cc18ceebe40b70c32e0e39de3306c	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251206.967969	1736251211.240824
22	12		check	{"repo":"project","flow":"spare","tree":"57ca2908328788d176ca464e9b37ab52a3e15dcb","job":{"name":"check","key":"check","steps":[{"kind":"test","name":"echo 1..1; echo \\"not ok 1 - gelu\\"","command":"echo 1..1; echo \\"not ok 1 - gelu\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":["linux"],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	f4bb3a6e70a27ad9eeec928fb97fc1ebe6a9336eccd76695a3f87340106f8ca2	f	active	f	\N	running	\N		t	f	\N	{"tests":{"passed":0,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251211.739919	\N
24	14		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 3 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251213.185311	1736251213.212296
25	14		unit	{"repo":"project","flow":"ci","tree":"6293cff8c0a29f8edf326e978c0bdf95391c2995","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["relu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	a2bf02c6489c802af08cd35eb0054a61a323bb38757451d75df821051a9a1820	f	active	f	\N	queued	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251213.221381	\N
\.
COPY public.leases (name, holder, until) FROM stdin;
\.
COPY public.mutes (repo, test_key, test, until, actor, reason) FROM stdin;
project	-8102580050967742323	driver	4070995199	admin	a driver bug
\.
COPY public.needs (job_id, needed_id) FROM stdin;
2	1
4	3
6	5
8	7
10	9
12	11
14	13
16	15
18	17
20	19
25	24
\.
COPY public.notices (id, repo, key, text, created, sent) FROM stdin;
\.
COPY public.outbox (id, repo, key, post, urgency, version, due, sent, pace, remote_id, failures, error, changed) FROM stdin;
1	project	rigci/ci on 6536dcd362561384a050fec2e053fe4268688cba	{"content":{"commit":"6536dcd362561384a050fec2e053fe4268688cba","name":"rigci/ci","state":"failure","description":"1 new failure, 2 unrelated","url":"http://ci.example.org/runs/9","summary":"## ci: 1 new failure, 2 unrelated\\n\\n[Run 9](http://ci.example.org/runs/9) of `project` at `6536dcd362`, compared with `6e5a665d01`: **failed**\\n\\n### New failures (1)\\n\\n- `relu` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): passed on 6e5a665\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test relu --virtual SM8650\\n  ```\\n\\n<details><summary>Broken on trunk (1), not blocking</summary>\\n\\n- `pool` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): failed the same way on 6e5a665, twice\\n  \\n  No fix is known yet; rebase once the target branch has one.\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test pool --virtual SM8650\\n  ```\\n\\n</details>\\n\\n<details><summary>Unstable (1), not blocking</summary>\\n\\n- `driver` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): muted by admin until 2099-01-01 23:​59 UTC: a driver bug\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test driver --virtual SM8650\\n  ```\\n\\n</details>\\n\\n| Job | Status | On | Tests |\\n| --- | --- | --- | --- |\\n| [build](http://ci.example.org/jobs/17) | passed (cached) | host |  |\\n| [unit](http://ci.example.org/jobs/18) | failed | SM8650 (virtual) | 2 passed, 3 failed |\\n\\n| Tested on | Passed | Failed | Flaky | Skipped |\\n| --- | --- | --- | --- | --- |\\n| SM8650 (virtual) | 2 | 3 | 0 | 0 |\\n","annotations":[]},"gist":{"result":"8a5aee7103f0da71","news":""}}	0	2	\N	1736164840.925245	{"gist":{"result":"8a5aee7103f0da71","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164840.818489
2	project	rigci on 6536dcd362561384a050fec2e053fe4268688cba	{"content":{"commit":"6536dcd362561384a050fec2e053fe4268688cba","name":"rigci","state":"failure","description":"1 new failure, 2 unrelated","url":"http://ci.example.org/repos/project/pulls/1","summary":"1 new failure, 2 unrelated\\n\\n[Full report](http://ci.example.org/repos/project/pulls/1)","annotations":[]},"gist":{"result":"fe819c9b29cfd8c6","news":""}}	0	2	\N	1736164841.025263	{"gist":{"result":"fe819c9b29cfd8c6","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164840.840505
3	project	summary of #1	{"content":{"number":1,"body":"<!-- rigci: summary -->\\n## ❌ 1 new failure, 2 unrelated\\n\\nCommit `6536dcd362`, compared with merge base `6e5a665d01` of `main`. [Full report](http://ci.example.org/repos/project/pulls/1)\\n\\n> **Incident:** The lab is moving\\n\\n### New failures (1)\\n\\n- `relu` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): passed on 6e5a665\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test relu --virtual SM8650\\n  ```\\n\\n<details><summary>Broken on trunk (1), not blocking</summary>\\n\\n- `pool` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): failed the same way on 6e5a665, twice\\n  \\n  No fix is known yet; rebase once the target branch has one.\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test pool --virtual SM8650\\n  ```\\n\\n</details>\\n\\n<details><summary>Unstable (1), not blocking</summary>\\n\\n- `driver` in [ci / unit](http://ci.example.org/jobs/18) (virtual device): muted by admin until 2099-01-01 23:​59 UTC: a driver bug\\n  \\n  ```sh\\n  rigci run ci --from 9 --job unit --test driver --virtual SM8650\\n  ```\\n\\n</details>\\n\\n### Flows\\n\\n| Flow | Result | Started by |\\n| --- | --- | --- |\\n| [ci](http://ci.example.org/runs/9) | 1 new failure, 2 unrelated | every pull request |\\n\\n| Tested on | Passed | Failed | Flaky | Skipped |\\n| --- | --- | --- | --- | --- |\\n| SM8650 (virtual) | 2 | 3 | 0 | 0 |\\n\\n<sub>rigci keeps this comment up to date. `@rigci help` lists its commands.</sub>"},"gist":{"result":"25ed0c27f5fbdc59","news":"41b26ec0d05a6b16"}}	0	2	\N	1736164841.183331	{"gist":{"result":"25ed0c27f5fbdc59","news":"41b26ec0d05a6b16"},"news_edits":0,"progress_edits":0}	2	0		1736164840.841857
4	project	rigci/ci on 8e51f0c99beb0a61811acbefdebd0cfba2a91d80	{"content":{"commit":"8e51f0c99beb0a61811acbefdebd0cfba2a91d80","name":"rigci/ci","state":"pending","description":"Awaiting a maintainer's approval","url":"http://ci.example.org/runs/10","summary":"[Full report](http://ci.example.org/runs/10)","annotations":[]},"gist":{"result":"0f7abbe9e42c801f","news":""}}	0	1	\N	1736164843.456995	{"gist":{"result":"0f7abbe9e42c801f","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164843.321324
5	project	rigci on 8e51f0c99beb0a61811acbefdebd0cfba2a91d80	{"content":{"commit":"8e51f0c99beb0a61811acbefdebd0cfba2a91d80","name":"rigci","state":"pending","description":"Awaiting a maintainer's approval","url":"http://ci.example.org/repos/project/pulls/2","summary":"Awaiting a maintainer's approval\\n\\n[Full report](http://ci.example.org/repos/project/pulls/2)","annotations":[]},"gist":{"result":"a0059b7ddeacebe5","news":""}}	0	1	\N	1736164843.592828	{"gist":{"result":"a0059b7ddeacebe5","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164843.399296
6	project	summary of #2	{"content":{"number":2,"body":"<!-- rigci: summary -->\\n## ⏳ 1 flow awaiting approval\\n\\nCommit `8e51f0c99b`, compared with merge base `6e5a665d01` of `main`. [Full report](http://ci.example.org/repos/project/pulls/2)\\n\\n> **Incident:** The lab is moving\\n\\n### Awaiting approval\\n\\nThis code comes from a fork. Anyone with write permission on this repository can read it, and then let it run with this comment:\\n\\n```text\\n@rigci approve 8e51f0c99beb0a61811acbefdebd0cfba2a91d80\\n```\\n\\nAn admin of rigci can also run `rigci approve 10`. A new push needs a new approval.\\n\\n### Flows\\n\\n| Flow | Result | Started by |\\n| --- | --- | --- |\\n| [ci](http://ci.example.org/runs/10) | Awaiting approval | every pull request |\\n\\n<sub>rigci keeps this comment up to date. `@rigci help` lists its commands.</sub>"},"gist":{"result":"f57d8fa4fafac001","news":"2925a7b520103070"}}	0	1	\N	1736164843.821064	{"gist":{"result":"f57d8fa4fafac001","news":"2925a7b520103070"},"news_edits":0,"progress_edits":0}	4	0		1736164843.410679
\.
COPY public.pulls (repo, number, queue, head, open, state, looked, changes) FROM stdin;
project	1		6536dcd362561384a050fec2e053fe4268688cba	t	{"pull":{"number":1,"url":"http://127.0.0.1:54655/maintainer/runtime-1/pulls/1","title":"Make it faster","body":"","author":"maintainer","open":true,"head":"6536dcd362561384a050fec2e053fe4268688cba","branch":"faster","base_branch":"main","fork":false,"labels":[],"updated":"2026-12-30T00:27:14Z"},"heads":["6536dcd362561384a050fec2e053fe4268688cba"],"target":"6e5a665d01ef539c2aa29d86c89aab3eac526bda","base":"6e5a665d01ef539c2aa29d86c89aab3eac526bda","starts":[{"flow":"ci","files":[],"file_count":0,"label":null}],"problems":[],"omissions":[],"waiver":null,"checks":[],"links":[],"answered":[],"replies_to_readers":0,"was_closed":false}	1736251214.711435	0
project	2		8e51f0c99beb0a61811acbefdebd0cfba2a91d80	t	{"pull":{"number":2,"url":"http://127.0.0.1:54655/maintainer/runtime-1/pulls/2","title":"Make it typo","body":"","author":"contributor","open":true,"head":"8e51f0c99beb0a61811acbefdebd0cfba2a91d80","branch":"typo","base_branch":"main","fork":true,"labels":[],"updated":"2026-12-30T00:27:17Z"},"heads":["8e51f0c99beb0a61811acbefdebd0cfba2a91d80"],"target":"6e5a665d01ef539c2aa29d86c89aab3eac526bda","base":"6e5a665d01ef539c2aa29d86c89aab3eac526bda","starts":[{"flow":"ci","files":[],"file_count":0,"label":null}],"problems":[],"omissions":[],"waiver":null,"checks":[],"links":[],"answered":[],"replies_to_readers":0,"was_closed":false}	1736251214.293172	0
\.
COPY public.queue (job_id, shard, run_id, scope, demand, rank, since, patience, unserved_since, files, kin) FROM stdin;
23	1	13		{"labels":["spare"],"fork":false,"device":false,"soc":null,"serial":null,"device_labels":[],"allow_virtual":false,"avoid_workers":[],"avoid_devices":[]}	1736251212.660064	1736251212.660064	1576800000	1736251212.801769	[]	
25	1	14		{"labels":[],"fork":false,"device":true,"soc":"SM8650","serial":null,"device_labels":[],"allow_virtual":true,"avoid_workers":[],"avoid_devices":[]}	1736254813.221381	1736251213.221381	1576800000	1736251213.866495	[]	project/ci/unit
\.
COPY public.refs (repo, ref, commit) FROM stdin;
project	refs/heads/faster	6536dcd362561384a050fec2e053fe4268688cba
project	refs/heads/fewer	1dd7439d6a079cc4dd957345ce5124790bb0fc84
project	refs/heads/gelu	551221521fe5227bf1761a86fb30a22c3008b885
project	refs/heads/next	82e156cae7550cc17dbeefc8fe9878347171acd3
project	refs/heads/side	90c80d51e0bea7559221e59a6a41d81014d5feaa
project	refs/heads/topic	14dde80d86743d4eee92a40c3860476ade639951
project	refs/heads/main	6e5a665d01ef539c2aa29d86c89aab3eac526bda
\.
COPY public.results (attempt_id, "position", test, test_key, "group", step, number, alone, status, duration, message, file, line, log_offset) FROM stdin;
2	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
2	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
2	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
2	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
2	4	timer	4397155813001957257		0	1	f	failed	\N		\N	\N	\N
2	5	relu	-5634270292772659700		0	2	f	passed	\N		\N	\N	\N
2	6	pool	-6195756245751790748		0	2	f	passed	\N		\N	\N	\N
2	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
2	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
2	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
3	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
3	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
3	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
3	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
3	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
4	0	relu	-5634270292772659700		0	1	f	failed	\N		\N	\N	\N
4	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
4	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
4	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
4	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
4	5	relu	-5634270292772659700		0	2	f	failed	\N		\N	\N	\N
4	6	pool	-6195756245751790748		0	2	f	passed	\N		\N	\N	\N
4	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
4	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
4	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
5	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
5	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
5	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
5	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
5	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
6	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
6	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
6	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
6	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
6	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
6	5	relu	-5634270292772659700		0	2	f	passed	\N		\N	\N	\N
6	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
6	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
6	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
6	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
7	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
7	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
7	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
7	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
7	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
7	5	relu	-5634270292772659700		0	2	f	passed	\N		\N	\N	\N
7	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
7	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
7	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
7	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
8	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
8	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
8	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
8	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
8	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
8	5	relu	-5634270292772659700		0	2	f	passed	\N		\N	\N	\N
8	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
8	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
8	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
8	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
9	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
9	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
9	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
9	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
9	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
10	0	relu	-5634270292772659700		0	1	f	failed	\N		\N	\N	\N
10	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
10	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
10	3	driver	-8102580050967742323		0	1	f	failed	\N		\N	\N	\N
10	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
10	5	relu	-5634270292772659700		0	2	f	failed	\N		\N	\N	\N
10	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
10	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
10	8	driver	-8102580050967742323		0	2	f	failed	\N		\N	\N	\N
10	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
12	0	gelu	-7868177160694053653		0	1	f	failed	\N		\N	\N	\N
\.
COPY public.runs (id, scope, repo, flow, commit, title, actor, event, branch, tag, pr, fork, base_branch, target, base, snapshot, purpose, priority, key, avoid, secrets, rerun_of, options, inputs, partial, status, reason, message, blocking, cancelled_by, created, finished, revision) FROM stdin;
1		project	ci	b2d0bf7b348b576b1dd5a289ad5100f8d16a6f56	Start	admin	manual	main	\N	\N	f	\N	\N	\N	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	passed	\N		f	\N	1736164833.176	1736164833.600159	1736164833600
2		project	ci	90c80d51e0bea7559221e59a6a41d81014d5feaa	Work on side	admin	manual	side	\N	\N	f	\N	\N	\N	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	passed	\N		f	\N	1736164835.229138	1736164835.455983	1736164835455
3		project	ci	14dde80d86743d4eee92a40c3860476ade639951	Work on topic	admin	manual	topic	\N	\N	f	main	6e5a665d01ef539c2aa29d86c89aab3eac526bda	55951de10efb49ea54cc1e3bbe5fac9797a07d7a	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164835.72867	1736164836.289116	1736164836289
4		project	ci	55951de10efb49ea54cc1e3bbe5fac9797a07d7a	Add a README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	pull	experiment-a9eb4789e41b7797002e48308f63c9ccd2d68048ebb429f85d801a1508450656	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	passed	\N		f	\N	1736164836.050579	1736164836.232881	1736164836232
5		project	ci	6e5a665d01ef539c2aa29d86c89aab3eac526bda	Reword the README	admin	manual	main	\N	\N	f	\N	\N	\N	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164836.434912	1736164836.709252	1736164838131
6		project	ci	6e5a665d01ef539c2aa29d86c89aab3eac526bda	Reword the README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-7383d30c7054349fa9b12daa706aa85fc570f7fe12873c9282507c93ee484ab0	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	failed	\N		t	\N	1736164837.291484	1736164837.508653	1736164837508
7		project	ci	31654105fbe60ab46bc1818dc091b0e5ba623d83	Fuse pooling	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-3c5ed6fdac1e1f4572496b5082f2b24cd52837cd7456157ab18696f2fef9ccaf	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	failed	\N		t	\N	1736164837.58843	1736164837.868098	1736164837868
8		project	ci	55951de10efb49ea54cc1e3bbe5fac9797a07d7a	Add a README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-43dd7af49209c214b11c518b913d447abf564c17860fd585a4a0aae5c12c79f0	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	passed	\N		f	\N	1736164837.899787	1736164838.112273	1736164838112
9		project	ci	6536dcd362561384a050fec2e053fe4268688cba	Work on faster	maintainer	pull_request	faster	\N	1	f	main	6e5a665d01ef539c2aa29d86c89aab3eac526bda	6e5a665d01ef539c2aa29d86c89aab3eac526bda	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164840.240884	1736164840.752231	1736164840752
10		project	ci	8e51f0c99beb0a61811acbefdebd0cfba2a91d80	Work on typo	contributor	pull_request	typo	\N	2	t	main	6e5a665d01ef539c2aa29d86c89aab3eac526bda	6e5a665d01ef539c2aa29d86c89aab3eac526bda	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	awaiting-approval	\N		t	\N	1736164843.16835	\N	1736164843168
11		project	nightly	6e5a665d01ef539c2aa29d86c89aab3eac526bda	Reword the README	schedule	schedule	main	\N	\N	f	\N	\N	\N	f	flow	schedule	cron/project/nightly/2025-01-07T02:00:00+00:00	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{}	f	passed	\N		f	\N	1736251206.652599	1736251211.268865	1736251211268
12		project	spare	551221521fe5227bf1761a86fb30a22c3008b885	Work on gelu	admin	manual	gelu	\N	\N	f	main	6e5a665d01ef539c2aa29d86c89aab3eac526bda	b2d0bf7b348b576b1dd5a289ad5100f8d16a6f56	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{}	f	running	\N		t	\N	1736251211.708797	\N	1736251212645
13		project	spare	b2d0bf7b348b576b1dd5a289ad5100f8d16a6f56	Start	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	pull	experiment-ad3f38005f9a0c017efc20411e9812c633c69d24895a8e6bcb9bc3a464557b3f	["sim-1"]	t	\N	{"inputs":{},"jobs":["check"],"device":null,"tests":[],"repeat":1}	{}	t	queued	\N		t	\N	1736251212.633183	\N	1736251212660
14		project	ci	14dde80d86743d4eee92a40c3860476ade639951	Work on topic	admin	manual	topic	\N	\N	f	main	\N	\N	f	experiment	bisection	experiment-a6b5489c6fefa2f8c06c52b6627ed7bd0ebbd421e6b4f43431cb4f79530b8475	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	queued	\N		t	\N	1736251213.154017	\N	1736251213222
\.
COPY public.schedules (id, repo, flow, cron, timezone, served, last_tick, last_run, paused_by, trouble) FROM stdin;
1	project	nightly	0 3 * * *	Europe/Berlin	1736215200	1736215200	11	\N	
\.
COPY public.series (variant, test_key, repo, flow, job, inputs, soc, virtual, test, runs, flakes, branch_runs, failures, duration, failing_since, failing_since_run, branch_run, last_seen) FROM stdin;
-1315089396720997393	-5634270292772659700	project	ci	unit	{"precision":"int8"}	SM8650	t	relu	5	0	2	0	\N	\N	\N	5	1736164840.75059
-1315089396720997393	-6195756245751790748	project	ci	unit	{"precision":"int8"}	SM8650	t	pool	5	0	2	1	\N	6e5a665d01ef539c2aa29d86c89aab3eac526bda	5	5	1736164840.75059
-1315089396720997393	-4309222374879245889	project	ci	unit	{"precision":"int8"}	SM8650	t	conv	5	0	2	0	\N	\N	\N	5	1736164840.75059
-1315089396720997393	-8102580050967742323	project	ci	unit	{"precision":"int8"}	SM8650	t	driver	5	0	2	0	\N	\N	\N	5	1736164840.75059
-1315089396720997393	4397155813001957257	project	ci	unit	{"precision":"int8"}	SM8650	t	timer	5	1	2	0	\N	\N	\N	5	1736164840.75059
\.
COPY public.shard_durations (job_id, durations) FROM stdin;
\.
COPY public.tokens (id, name, role, digest, created, revoked) FROM stdin;
1	admin	admin	bde9d08f0a8f2245cb5f7b07bfd2c8efb66bbbec5efb7be4355dc392029eec27	1736164825.036551	\N
2	lab-1	worker	4c96ec13ed5abea0e08b98417df1a26080d5f92cba1bd2477c25426cb25a78da	1736164827.000044	\N
\.
COPY public.watched (repo, flow, event, branch, run_id) FROM stdin;
project	nightly	schedule	main	11
\.
COPY public.withdrawals (serial, "time", reason) FROM stdin;
\.
COPY public.workers (scope, name, instance, replaced, sequence, version, slots, labels, forks, online, draining, drained_by, trouble, seen, deaf_since) FROM stdin;
	lab-1	af6975badfb98b52	ebc80ffafd1a9b22	1	0.1.0	2	["linux","x86_64","lab","again"]	f	f	t	\N		1736251212.78064	\N
\.
SELECT pg_catalog.setval('public.attempts_id_seq', 12, true);
SELECT pg_catalog.setval('public.audit_id_seq', 4, true);
SELECT pg_catalog.setval('public.deliveries_id_seq', 1, false);
SELECT pg_catalog.setval('public.experiments_id_seq', 2, true);
SELECT pg_catalog.setval('public.flakes_id_seq', 1, true);
SELECT pg_catalog.setval('public.incidents_id_seq', 1, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 25, true);
SELECT pg_catalog.setval('public.notices_id_seq', 1, false);
SELECT pg_catalog.setval('public.outbox_id_seq', 6, true);
SELECT pg_catalog.setval('public.runs_id_seq', 14, true);
SELECT pg_catalog.setval('public.schedules_id_seq', 1, true);
SELECT pg_catalog.setval('public.tokens_id_seq', 2, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (repo, commit);
ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY (attempt_id, "position");
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bisections
    ADD CONSTRAINT bisections_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (scope, serial);
ALTER TABLE ONLY public.experiments
    ADD CONSTRAINT experiments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.flakes
    ADD CONSTRAINT flakes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inquiries
    ADD CONSTRAINT inquiries_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.mutes
    ADD CONSTRAINT mutes_pkey PRIMARY KEY (repo, test_key);
ALTER TABLE ONLY public.needs
    ADD CONSTRAINT needs_pkey PRIMARY KEY (job_id, needed_id);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pulls
    ADD CONSTRAINT pulls_pkey PRIMARY KEY (repo, number, queue);
ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (job_id, shard);
ALTER TABLE ONLY public.refs
    ADD CONSTRAINT refs_pkey PRIMARY KEY (repo, ref);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (attempt_id, "position");
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT series_pkey PRIMARY KEY (variant, test_key);
ALTER TABLE ONLY public.shard_durations
    ADD CONSTRAINT shard_durations_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (repo, flow, event, branch);
ALTER TABLE ONLY public.withdrawals
    ADD CONSTRAINT withdrawals_pkey PRIMARY KEY (serial);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (scope, name);
CREATE INDEX artifacts_by_content ON public.artifacts USING btree (sha256);
CREATE INDEX attempts_by_device ON public.attempts USING btree (device, id);
CREATE INDEX attempts_by_end ON public.attempts USING btree (finished);
CREATE INDEX attempts_by_job ON public.attempts USING btree (job_id);
CREATE INDEX changed_pulls ON public.pulls USING btree (repo) WHERE (changes > 0);
CREATE INDEX devices_by_worker ON public.devices USING btree (scope, worker);
CREATE INDEX dirty_jobs ON public.jobs USING btree (scope, id) WHERE dirty;
CREATE INDEX experiments_by_job ON public.experiments USING btree (job_id);
CREATE INDEX experiments_by_run ON public.experiments USING btree (run_id);
CREATE INDEX flakes_by_test ON public.flakes USING btree (variant, test_key);
CREATE INDEX jobs_by_fingerprint ON public.jobs USING btree (fingerprint);
CREATE INDEX jobs_by_run ON public.jobs USING btree (run_id, stage);
CREATE INDEX jobs_by_source ON public.jobs USING btree (source_id) WHERE (source_id IS NOT NULL);
CREATE INDEX live_attempts_by_worker ON public.attempts USING btree (scope, worker) WHERE live;
CREATE INDEX needs_by_needed ON public.needs USING btree (needed_id);
CREATE UNIQUE INDEX one_live_attempt_per_device ON public.attempts USING btree (scope, device) WHERE live;
CREATE UNIQUE INDEX one_live_attempt_per_shard ON public.attempts USING btree (job_id, shard) WHERE live;
CREATE UNIQUE INDEX one_notice_per_key ON public.notices USING btree (key);
CREATE UNIQUE INDEX one_post_per_key ON public.outbox USING btree (repo, key);
CREATE UNIQUE INDEX one_row_per_delivery ON public.deliveries USING btree (repo, delivery);
CREATE UNIQUE INDEX one_row_per_schedule ON public.schedules USING btree (repo, flow, cron, timezone);
CREATE UNIQUE INDEX one_run_per_key ON public.runs USING btree (key);
CREATE UNIQUE INDEX one_token_per_name ON public.tokens USING btree (name) WHERE (revoked IS NULL);
CREATE INDEX open_bisections ON public.bisections USING btree (scope) WHERE (NOT finished);
CREATE INDEX open_pulls ON public.pulls USING btree (repo) WHERE open;
CREATE INDEX pending_deliveries ON public.deliveries USING btree (repo) WHERE pending;
CREATE INDEX pulls_by_head ON public.pulls USING btree (repo, head);
CREATE INDEX queue_lines ON public.queue USING btree (scope, demand, rank, job_id, shard);
CREATE INDEX results_by_test ON public.results USING btree (test_key, attempt_id);
CREATE INDEX runs_by_branch ON public.runs USING btree (repo, branch, id);
CREATE INDEX runs_by_commit ON public.runs USING btree (repo, commit);
CREATE INDEX runs_by_flow ON public.runs USING btree (repo, flow, id);
CREATE INDEX runs_by_pull ON public.runs USING btree (repo, pr, id);
CREATE INDEX runs_by_revision ON public.runs USING btree (revision);
CREATE INDEX series_by_test ON public.series USING btree (test_key);
CREATE UNIQUE INDEX tokens_by_digest ON public.tokens USING btree (digest);
CREATE INDEX unfinished_runs ON public.runs USING btree (scope) WHERE (finished IS NULL);
CREATE INDEX unsent_posts ON public.outbox USING btree (repo, urgency, due) WHERE (due IS NOT NULL);
CREATE INDEX unserved_entries ON public.queue USING btree (scope, demand) WHERE (unserved_since IS NOT NULL);
ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_attempt_id_fkey FOREIGN KEY (attempt_id) REFERENCES public.attempts(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.attempts
    ADD CONSTRAINT attempts_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.bisections
    ADD CONSTRAINT bisections_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.experiments
    ADD CONSTRAINT experiments_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.inquiries
    ADD CONSTRAINT inquiries_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.needs
    ADD CONSTRAINT needs_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.needs
    ADD CONSTRAINT needs_needed_id_fkey FOREIGN KEY (needed_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.queue
    ADD CONSTRAINT queue_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_attempt_id_fkey FOREIGN KEY (attempt_id) REFERENCES public.attempts(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.shard_durations
    ADD CONSTRAINT shard_durations_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
