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
1	1	1		1	lab-1	\N	\N	f	f	passed	\N		25b3ecfc2c5c4c2013a3991733d9f698	f	1736164855.279172	1736164855.739294	1736164857.242084	1736164915.739294	[{"index":null,"kind":"checkout","name":"Check out 85f6639a13c9","status":"passed","reason":null,"message":"","exit_code":null,"start":0.06960962300001938,"duration":0.7744261450000067,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","status":"passed","reason":null,"message":"","exit_code":0,"start":0.8464170080000031,"duration":0.06588283099995351,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"upload","name":"Keep the artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.9124892610000188,"duration":0.231411947999959,"log_offset":107,"log_line":4,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		0
2	2	1		1	lab-1	sim-1	SM8650	t	f	passed	\N		76e352e8ce1ceb353bab7ce5041489ca	f	1736164857.623057	1736164857.697995	1736164859.499261	1736164918.675072	[{"index":null,"kind":"checkout","name":"Check out 85f6639a13c9","status":"passed","reason":null,"message":"","exit_code":null,"start":0.14674043699994854,"duration":0.16721169300001293,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.3141371970000364,"duration":0.22946635799996784,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.5437867760000472,"duration":0.8252652389999184,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
3	4	2		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: relu	23bef7bd4b69b408aaaf42e380cf2eb2	f	1736164872.060497	1736164872.217315	1736164874.2193	1736164934.098017	[{"index":null,"kind":"checkout","name":"Check out c88dad1588a5","status":"passed","reason":null,"message":"","exit_code":null,"start":0.16733908100002282,"duration":0.413271262999956,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.5807574340000201,"duration":0.18411372699995354,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: relu","exit_code":null,"start":0.7650564279999799,"duration":0.45430278100002397,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: relu","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"not ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"ok 2 - pool","line":13,"offset":189,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
4	6	3		1	lab-1	sim-1	SM8650	t	f	passed	\N		4740d742e28350888428fbebd374d2a2	f	1736164874.720841	1736164874.789557	1736164876.509784	1736164934.789557	[{"index":null,"kind":"checkout","name":"Check out cd1625de9d86","status":"passed","reason":null,"message":"","exit_code":null,"start":0.16516701700004432,"duration":0.7127002940000011,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.8888054010000133,"duration":0.08615720900002088,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.9752420309999934,"duration":0.12777697000001353,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		5
5	8	4		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	dbe6036c5a723c5994bcc8d1d34074ff	f	1736164878.213785	1736164878.317784	1736164880.138616	1736164939.290416	[{"index":null,"kind":"checkout","name":"Check out 274008c6596e","status":"passed","reason":null,"message":"","exit_code":null,"start":0.1519455929999367,"duration":0.47906632800004445,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.6311941760000082,"duration":0.08758160499996848,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.719041887000003,"duration":0.5597164299999804,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
6	10	5		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	0e7cbe75adcc3801a26ee0ad860c9fc7	f	1736164884.828324	1736164884.932059	1736164886.638591	1736164944.932059	[{"index":null,"kind":"checkout","name":"Check out 274008c6596e","status":"passed","reason":null,"message":"","exit_code":null,"start":0.14733623899996928,"duration":0.13183990900006393,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.2793023589999848,"duration":0.19217266300006486,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.4716739289999623,"duration":0.43956934200002706,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
7	12	6		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	1 test failed: pool	466b6384cc8b923c1ccf5278f7c47d5d	f	1736164887.535408	1736164887.624721	1736164889.197184	1736164947.624721	[{"index":null,"kind":"checkout","name":"Check out 8aafd4ffc92b","status":"passed","reason":null,"message":"","exit_code":null,"start":0.14233023199994932,"duration":0.5275828730000285,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.6701046869999345,"duration":0.06506646000002547,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"1 test failed: pool","exit_code":null,"start":0.735420879000003,"duration":0.41671239799995874,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":112,"specific":false},{"text":"ok 4 - driver","line":8,"offset":124,"specific":false},{"text":"ok 5 - timer","line":9,"offset":138,"specific":false},{"text":"try 2 of 2: pool","line":10,"offset":151,"specific":false},{"text":"1..5","line":11,"offset":168,"specific":false},{"text":"ok 1 - relu","line":12,"offset":173,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":185,"specific":false},{"text":"ok 3 - conv","line":14,"offset":201,"specific":false},{"text":"ok 4 - driver","line":15,"offset":213,"specific":false},{"text":"ok 5 - timer","line":16,"offset":227,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
8	14	7		1	lab-1	sim-1	SM8650	t	f	passed	\N		a4f92d91f6935271a3c7497b3ab2505b	f	1736164889.713451	1736164889.844278	1736164891.105773	1736164949.844278	[{"index":null,"kind":"checkout","name":"Check out cd1625de9d86","status":"passed","reason":null,"message":"","exit_code":null,"start":0.23420011400003204,"duration":0.28399198800002523,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.518364216000009,"duration":0.13541660700002467,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"passed","reason":null,"message":"","exit_code":0,"start":0.6540137680000271,"duration":0.06436694399997123,"log_offset":64,"log_line":3,"errors":[],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		5
9	16	8		1	lab-1	sim-1	SM8650	t	f	failed	tests-failed	3 tests failed: relu, pool, driver	00c56d0c4a82512e808c329131e3e0c4	f	1736164899.2326	1736164899.379891	1736164902.772687	1736164960.026714	[{"index":null,"kind":"checkout","name":"Check out 3951fd6538af","status":"passed","reason":null,"message":"","exit_code":null,"start":0.254813960999968,"duration":0.4253228910000644,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":null,"kind":"download","name":"Fetch the needed jobs' artifacts","status":"passed","reason":null,"message":"","exit_code":null,"start":0.6802563190000228,"duration":0.9135063659999787,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"sh unit.sh","status":"failed","reason":"tests-failed","message":"3 tests failed: relu, pool, driver","exit_code":null,"start":1.5939243310000393,"duration":0.41228613699991,"log_offset":64,"log_line":3,"errors":[{"text":"ok 3 - conv","line":7,"offset":116,"specific":false},{"text":"not ok 4 - driver","line":8,"offset":128,"specific":false},{"text":"ok 5 - timer","line":9,"offset":146,"specific":false},{"text":"try 2 of 2: relu, pool, driver","line":10,"offset":159,"specific":false},{"text":"1..5","line":11,"offset":190,"specific":false},{"text":"not ok 1 - relu","line":12,"offset":195,"specific":false},{"text":"not ok 2 - pool","line":13,"offset":211,"specific":false},{"text":"ok 3 - conv","line":14,"offset":227,"specific":false},{"text":"not ok 4 - driver","line":15,"offset":239,"specific":false},{"text":"ok 5 - timer","line":16,"offset":257,"specific":false}],"executed":{"":5},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		10
10	19	10		1	lab-1	\N	\N	f	f	passed	\N		db62b06d9f0605cf9e67c69c83d8f674	f	1736251247.682642	1736251247.986962	1736251248.681508	1736251307.986962	[{"index":null,"kind":"checkout","name":"Check out 274008c6596e","status":"passed","reason":null,"message":"","exit_code":null,"start":0.03207745099996373,"duration":0.22109833800004708,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"run","name":"echo soaked","status":"passed","reason":null,"message":"","exit_code":0,"start":0.25346454900000026,"duration":0.09119374399995195,"log_offset":27,"log_line":2,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		0
11	20	11		1	lab-1	\N	\N	f	f	failed	tests-failed	1 test failed: gelu	5f808400281361e81e1d8f2dbb59491b	f	1736251250.237416	1736251250.34526	1736251251.488516	1736251310.34526	[{"index":null,"kind":"checkout","name":"Check out 5e4a7779920e","status":"passed","reason":null,"message":"","exit_code":null,"start":0.008544249000010495,"duration":0.3224801619999198,"log_offset":0,"log_line":1,"errors":[],"executed":{},"listing":"","unnamed_passed":0,"unnamed_skipped":0},{"index":0,"kind":"test","name":"echo 1..1; echo \\"not ok 1 - gelu\\"","status":"failed","reason":"tests-failed","message":"1 test failed: gelu","exit_code":null,"start":0.33122486399997797,"duration":0.44099603200004367,"log_offset":27,"log_line":2,"errors":[{"text":"1..1","line":3,"offset":65,"specific":false},{"text":"not ok 1 - gelu","line":4,"offset":70,"specific":false}],"executed":{"":1},"listing":"","unnamed_passed":0,"unnamed_skipped":0}]	{}		1
\.
COPY public.audit (id, "time", actor, action, subject, detail) FROM stdin;
1	1736164827.896317	admin	token-create	admin	admin
2	1736164830.2581	admin	token-create	lab-1	worker
3	1736164867.748823	admin	mute	driver	in project until 2099-01-01 23:59 UTC. a driver bug
4	1736164871.111396	admin	open-incident	incident 1	The lab is moving
\.
COPY public.bisections (run_id, scope, job_id, tests, in_company, marks, probe, deadline, finished, candidates, title, message) FROM stdin;
2		4	["relu"]	f	{}	13	1736856053.605744	f	[]		trying c88dad1
4		8	["pool"]	f	{"274008c6596ebe7c90b62cd61d974515ec5fad75":"bad","85f6639a13c9fd0c4679bf675f73a6b83aad2102":"good","8aafd4ffc92b7f62ee47ea67b1c56ac0d234d567":"bad","cd1625de9d86b880b58c351d15f5c418428d0e02":"good"}	\N	\N	t	["8aafd4ffc92b7f62ee47ea67b1c56ac0d234d567"]	Fuse pooling	8aafd4f is the first bad commit
\.
COPY public.cursors (name, revision) FROM stdin;
forges	1736251253745
alerts	1736251253745
expired-logs	159451225
\.
COPY public.deliveries (id, repo, delivery, event, hint, received, pending) FROM stdin;
\.
COPY public.devices (scope, serial, worker, report, present, healthy, unchecked, quarantine, reserved_by, reserved_until, note, last_kin) FROM stdin;
	sim-1	lab-1	{"serial":"sim-1","kind":"virtual","soc":"SM8650","labels":[],"virtual":true,"state":"ready","detail":"","battery":null,"temperature":null,"free_bytes":80058875904,"holds":[]}	t	t	\N	\N	\N	\N		project/ci/unit
\.
COPY public.experiments (id, job_id, experiment, run_id, trouble, deadline) FROM stdin;
2	20	{"purpose":"base","selection":{"tests":["gelu"],"repeat":1,"retries":null},"on":null,"avoid":[],"subjects":[[11,"echo 1..1; echo \\"not ok 1 - gelu\\"","gelu"]],"turn":1}	12	\N	1736856052.201125
\.
COPY public.flakes (id, variant, test_key, branch_runs, symptom, device, "time") FROM stdin;
1	-1315089396720997393	4397155813001957257	1	e3b0c44298fc1c14	sim-1	1736164859.924035
\.
COPY public.incidents (id, repo, title, url, blocking, opened, opened_by, closed, closed_by) FROM stdin;
1	\N	The lab is moving	\N	f	1736164871.111396	admin	\N	\N
\.
COPY public.inquiries (job_id, scope) FROM stdin;
20	
\.
COPY public.jobs (id, run_id, scope, name, spec, fingerprint, unstable, stage, dirty, halt, status, reason, message, blocking, usable, source_id, findings, queued, finished) FROM stdin;
1	1		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164854.977079	1736164857.451324
2	1		unit	{"repo":"project","flow":"ci","tree":"32efae3ef78c2c3d55da8349c9b644ed11abaaad","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	157e911b4a3b4f8db5caa20bffd2b3b04311be9ae4064905abf14de3120c4a34	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":4,"failed":0,"skipped":0,"flaky":1},"groups":[],"failures":[{"test":"timer","verdict":"flaky","blocking":false,"message":"","evidence":"passed on try 2; this is the first time it flakes, so check that the change is not the cause","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":2,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164857.612132	1736164860.077317
3	2		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164872.01388	1736164872.046353
4	2		unit	{"repo":"project","flow":"ci","tree":"6293cff8c0a29f8edf326e978c0bdf95391c2995","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	c853b0e77cf1e6abc933a194b09ba41655ae3abf6efd3dbf7bf8071b9e72c572	f	done	f	\N	failed	tests-failed	1 test failed	t	f	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"relu","verdict":"new","blocking":true,"message":"","evidence":"passed on cd1625d","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":3,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":"85f6639a13c9fd0c4679bf675f73a6b83aad2102"}	1736164872.053591	1736164877.149322
5	3		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164874.657978	1736164874.692124
6	3		unit	{"repo":"project","flow":"ci","tree":"2003f09e8f53245236abce5a1155fae46215d5fe","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["relu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	299d762a37255891b0e2b39d8b1103c55f3fce4815b37368e1deb7e829f51792	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":5,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164874.69847	1736164876.60411
7	4		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164878.013973	1736164878.082624
8	4		unit	{"repo":"project","flow":"ci","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	2da3547ec29ae17166f4273795cebc8b32d8d931d38be7eb0fbdc682fb416bc6	f	done	f	\N	failed	tests-failed	1 test failed	t	f	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"pool","verdict":"unclassified","blocking":true,"message":"","evidence":"there is no base to compare with","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":5,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164878.195948	1736164880.259459
9	5		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 4 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164884.718807	1736164884.750379
10	5		unit	{"repo":"project","flow":"ci","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	acad9f0bbab130f0ab16b2789bc89802670c9ea6e19a338aa2fb1f5013c1d7a3	f	done	f	\N	failed	tests-failed		t	t	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164884.788866	1736164886.753963
11	6		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164887.405627	1736164887.442504
12	6		unit	{"repo":"project","flow":"ci","tree":"88c0aa994833589ac8afb57fc2e3643f2850bf4f","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	6a1ff6147634c439b1f08f7f5398deaada30be1a8868f0231644f0cfd935ecec	f	done	f	\N	failed	tests-failed		t	t	\N	{"tests":{"passed":4,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164887.465622	1736164889.219153
13	7		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 3 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164889.621797	1736164889.647599
14	7		unit	{"repo":"project","flow":"ci","tree":"2003f09e8f53245236abce5a1155fae46215d5fe","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["pool"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	2015046de42b0225be643e5e90d78046fa9fde5e364a66ac60271e3f890facf4	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":5,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164889.664473	1736164891.166209
15	8		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":1,"fork":false}}	a111bfe0f3bb05576042909e22a28856595aadfc56fc355e2af134972aef6394	f	done	f	\N	passed	\N	the result of run 1 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736164899.030941	1736164899.082591
22	13		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	30a1134e0528499b17f9ffcf92cb0b51d58e3fdb129464b2aa5cda83bc560754	f	done	f	\N	passed	\N	the result of run 2 stands	f	t	1	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251253.665169	1736251253.675087
16	8		unit	{"repo":"project","flow":"ci","tree":"4393ebc678c0d2d9615df809d61a50a5606b987d","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":1,"fork":false}}	312c4b5f836865c2097225a8b15cb728e0d541d9c99f4eebc79d22b3d6b7a76e	f	done	f	\N	failed	tests-failed	3 tests failed	t	f	\N	{"tests":{"passed":2,"failed":3,"skipped":0,"flaky":0},"groups":[],"failures":[{"test":"relu","verdict":"new","blocking":true,"message":"","evidence":"passed on 274008c","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":9,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""},{"test":"pool","verdict":"broken-trunk","blocking":false,"message":"","evidence":"failed the same way on 274008c, twice","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":9,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""},{"test":"driver","verdict":"unstable","blocking":false,"message":"","evidence":"muted by admin until 2099-01-01 23:59 UTC: a driver bug","step":"sh unit.sh","metric":null,"file":null,"line":null,"attempt":9,"log_offset":null,"errors":[],"fixed_in":null,"needs_company":false,"reproduce":""}],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":"274008c6596ebe7c90b62cd61d974515ec5fad75"}	1736164899.118246	1736164903.41605
17	9		build	{"repo":"project","flow":"ci","tree":"d47b6a8a40fa6f96a365945da440065e821881faf1b727da428749bada0d50e7","job":{"name":"build","key":"build","steps":[{"kind":"run","name":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $IN...","command":"mkdir out && cp src/kernel.sh out/ && echo \\"built for $INPUT_PRECISION\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":["out"],"reuse":true,"unless_changed":["src/**"],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":2,"fork":true}}	\N	f	held	f	\N	awaiting-approval	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	\N	\N
18	9		unit	{"repo":"project","flow":"ci","tree":"fc4217a16710f5231fa365f0656e178d1f8000ce","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":2,"fork":true}}	\N	f	held	f	\N	awaiting-approval	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	\N	\N
19	10		soak	{"repo":"project","flow":"nightly","tree":"6ab65d23764dd906289f81c7d391845801fbb46b","job":{"name":"soak","key":"soak","steps":[{"kind":"run","name":"echo soaked","command":"echo soaked","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":null,"args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":3600.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	0ee8b9726c7e8d566267a65c1f98428d936cc18ceebe40b70c32e0e39de3306c	f	done	f	\N	passed	\N		f	t	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251228.665369	1736251248.784521
20	11		check	{"repo":"project","flow":"spare","tree":"57ca2908328788d176ca464e9b37ab52a3e15dcb","job":{"name":"check","key":"check","steps":[{"kind":"test","name":"echo 1..1; echo \\"not ok 1 - gelu\\"","command":"echo 1..1; echo \\"not ok 1 - gelu\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":["linux"],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":[],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	f4bb3a6e70a27ad9eeec928fb97fc1ebe6a9336eccd76695a3f87340106f8ca2	f	active	f	\N	running	\N		t	f	\N	{"tests":{"passed":0,"failed":1,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251250.145124	\N
21	12		check	{"repo":"project","flow":"spare","tree":"32efae3ef78c2c3d55da8349c9b644ed11abaaad","job":{"name":"check","key":"check","steps":[{"kind":"test","name":"echo 1..1; echo \\"ok 1 - gelu\\"","command":"echo 1..1; echo \\"ok 1 - gelu\\"","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":0,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":["spare"],"needs":[],"device":null,"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{},"artifacts":[],"selection":{"tests":["gelu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	c0aae73ceaa22d616b1e0544ac63320d5921595ed734ef3eda5af7c2435562ce	f	active	f	\N	queued	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251252.388778	\N
23	13		unit	{"repo":"project","flow":"ci","tree":"6293cff8c0a29f8edf326e978c0bdf95391c2995","job":{"name":"unit","key":"unit","steps":[{"kind":"test","name":"sh unit.sh","command":"sh unit.sh","globs":[],"env":{},"timeout":null,"always":false,"on_device":false,"shell":null,"working_directory":null,"report":[],"format":"tap","args":[],"retries":1,"test_timeout":null,"allow_empty":false,"to":null,"variable":"","fallback":null}],"matrix":{},"runs_on":[],"needs":["build"],"device":{"soc":"SM8650","serial":null,"labels":[],"allow_virtual":true},"shards":1,"timeout":7200.0,"queue_timeout":1576800000.0,"flaky":"allow","checkout":true,"submodules":false,"env":{},"secrets":[],"artifacts":[],"reuse":false,"unless_changed":[],"unstable":false,"metrics":{}},"inputs":{"precision":"int8"},"artifacts":[{"path":"out/kernel.sh","sha256":"12f5e5c8b7358de36cbbfdada7f1c0f52fd35bc434a61ae9f9ef311d3b47384f","size":18,"mode":493}],"selection":{"tests":["relu"],"repeat":1,"retries":null},"trust":{"pull":null,"fork":false}}	a2bf02c6489c802af08cd35eb0054a61a323bb38757451d75df821051a9a1820	f	active	f	\N	queued	\N		t	f	\N	{"tests":{"passed":0,"failed":0,"skipped":0,"flaky":0},"groups":[],"failures":[],"metrics":[],"removed_tests":[],"newly_skipped_tests":[],"omissions_since":null}	1736251253.742726	\N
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
23	22
\.
COPY public.notices (id, repo, key, text, created, sent) FROM stdin;
\.
COPY public.outbox (id, repo, key, post, urgency, version, due, sent, pace, remote_id, failures, error, changed) FROM stdin;
1	project	rigci/ci on 3951fd6538af8a339ce817ed49a0ce39dcc4bb99	{"content":{"commit":"3951fd6538af8a339ce817ed49a0ce39dcc4bb99","name":"rigci/ci","state":"failure","description":"1 new failure, 2 unrelated","url":"http://ci.example.org/runs/8","summary":"## ci: 1 new failure, 2 unrelated\\n\\n[Run 8](http://ci.example.org/runs/8) of `project` at `3951fd6538`, compared with `274008c659`: **failed**\\n\\n### New failures (1)\\n\\n- `relu` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): passed on 274008c\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test relu --virtual SM8650\\n  ```\\n\\n<details><summary>Broken on trunk (1), not blocking</summary>\\n\\n- `pool` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): failed the same way on 274008c, twice\\n  \\n  No fix is known yet; rebase once the target branch has one.\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test pool --virtual SM8650\\n  ```\\n\\n</details>\\n\\n<details><summary>Unstable (1), not blocking</summary>\\n\\n- `driver` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): muted by admin until 2099-01-01 23:​59 UTC: a driver bug\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test driver --virtual SM8650\\n  ```\\n\\n</details>\\n\\n| Job | Status | On | Tests |\\n| --- | --- | --- | --- |\\n| [build](http://ci.example.org/jobs/15) | passed (cached) | host |  |\\n| [unit](http://ci.example.org/jobs/16) | failed | SM8650 (virtual) | 2 passed, 3 failed |\\n\\n| Tested on | Passed | Failed | Flaky | Skipped |\\n| --- | --- | --- | --- | --- |\\n| SM8650 (virtual) | 2 | 3 | 0 | 0 |\\n","annotations":[]},"gist":{"result":"5d1efcc3bda44cfe","news":""}}	0	2	\N	1736164906.024071	{"gist":{"result":"5d1efcc3bda44cfe","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164904.498979
2	project	rigci on 3951fd6538af8a339ce817ed49a0ce39dcc4bb99	{"content":{"commit":"3951fd6538af8a339ce817ed49a0ce39dcc4bb99","name":"rigci","state":"failure","description":"1 new failure, 2 unrelated","url":"http://ci.example.org/repos/project/pulls/1","summary":"1 new failure, 2 unrelated\\n\\n[Full report](http://ci.example.org/repos/project/pulls/1)","annotations":[]},"gist":{"result":"fe819c9b29cfd8c6","news":""}}	0	2	\N	1736164905.653215	{"gist":{"result":"fe819c9b29cfd8c6","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164903.84724
3	project	summary of #1	{"content":{"number":1,"body":"<!-- rigci: summary -->\\n## ❌ 1 new failure, 2 unrelated\\n\\nCommit `3951fd6538`, compared with merge base `274008c659` of `main`. [Full report](http://ci.example.org/repos/project/pulls/1)\\n\\n> **Incident:** The lab is moving\\n\\n### New failures (1)\\n\\n- `relu` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): passed on 274008c\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test relu --virtual SM8650\\n  ```\\n\\n<details><summary>Broken on trunk (1), not blocking</summary>\\n\\n- `pool` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): failed the same way on 274008c, twice\\n  \\n  No fix is known yet; rebase once the target branch has one.\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test pool --virtual SM8650\\n  ```\\n\\n</details>\\n\\n<details><summary>Unstable (1), not blocking</summary>\\n\\n- `driver` in [ci / unit](http://ci.example.org/jobs/16) (virtual device): muted by admin until 2099-01-01 23:​59 UTC: a driver bug\\n  \\n  ```sh\\n  rigci run ci --from 8 --job unit --test driver --virtual SM8650\\n  ```\\n\\n</details>\\n\\n### Flows\\n\\n| Flow | Result | Started by |\\n| --- | --- | --- |\\n| [ci](http://ci.example.org/runs/8) | 1 new failure, 2 unrelated | every pull request |\\n\\n| Tested on | Passed | Failed | Flaky | Skipped |\\n| --- | --- | --- | --- | --- |\\n| SM8650 (virtual) | 2 | 3 | 0 | 0 |\\n\\n<sub>rigci keeps this comment up to date. `@rigci help` lists its commands.</sub>"},"gist":{"result":"da84880eb07d56c6","news":"113b51d193294604"}}	0	3	\N	1736164905.114944	{"gist":{"result":"da84880eb07d56c6","news":"113b51d193294604"},"news_edits":0,"progress_edits":0}	2	0		1736164903.867371
4	project	rigci/ci on 78d3f80bc305848279d289a64fe7fc2fd899d123	{"content":{"commit":"78d3f80bc305848279d289a64fe7fc2fd899d123","name":"rigci/ci","state":"pending","description":"Awaiting a maintainer's approval","url":"http://ci.example.org/runs/9","summary":"[Full report](http://ci.example.org/runs/9)","annotations":[]},"gist":{"result":"e50ff1c7af2f01f6","news":""}}	0	1	\N	1736164920.15465	{"gist":{"result":"e50ff1c7af2f01f6","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164918.773741
5	project	rigci on 78d3f80bc305848279d289a64fe7fc2fd899d123	{"content":{"commit":"78d3f80bc305848279d289a64fe7fc2fd899d123","name":"rigci","state":"pending","description":"Awaiting a maintainer's approval","url":"http://ci.example.org/repos/project/pulls/2","summary":"Awaiting a maintainer's approval\\n\\n[Full report](http://ci.example.org/repos/project/pulls/2)","annotations":[]},"gist":{"result":"a0059b7ddeacebe5","news":""}}	0	1	\N	1736164920.889522	{"gist":{"result":"a0059b7ddeacebe5","news":""},"news_edits":0,"progress_edits":0}	\N	0		1736164919.210273
6	project	summary of #2	{"content":{"number":2,"body":"<!-- rigci: summary -->\\n## ⏳ 1 flow awaiting approval\\n\\nCommit `78d3f80bc3`, compared with merge base `274008c659` of `main`. [Full report](http://ci.example.org/repos/project/pulls/2)\\n\\n> **Incident:** The lab is moving\\n\\n### Awaiting approval\\n\\nThis code comes from a fork. Anyone with write permission on this repository can read it, and then let it run with this comment:\\n\\n```text\\n@rigci approve 78d3f80bc305848279d289a64fe7fc2fd899d123\\n```\\n\\nAn admin of rigci can also run `rigci approve 9`. A new push needs a new approval.\\n\\n### Flows\\n\\n| Flow | Result | Started by |\\n| --- | --- | --- |\\n| [ci](http://ci.example.org/runs/9) | Awaiting approval | every pull request |\\n\\n<sub>rigci keeps this comment up to date. `@rigci help` lists its commands.</sub>"},"gist":{"result":"b68e2c9f22cd127b","news":"2925a7b520103070"}}	0	1	\N	1736164921.829192	{"gist":{"result":"b68e2c9f22cd127b","news":"2925a7b520103070"},"news_edits":0,"progress_edits":0}	4	0		1736164919.275115
\.
COPY public.pulls (repo, number, queue, head, open, state, looked, changes) FROM stdin;
project	1		3951fd6538af8a339ce817ed49a0ce39dcc4bb99	t	{"pull":{"number":1,"url":"http://127.0.0.1:54085/maintainer/runtime-1/pulls/1","title":"Make it faster","body":"","author":"maintainer","open":true,"head":"3951fd6538af8a339ce817ed49a0ce39dcc4bb99","branch":"faster","base_branch":"main","fork":false,"labels":[],"updated":"2026-12-30T00:14:51Z"},"heads":["3951fd6538af8a339ce817ed49a0ce39dcc4bb99"],"target":"274008c6596ebe7c90b62cd61d974515ec5fad75","base":"274008c6596ebe7c90b62cd61d974515ec5fad75","starts":[{"flow":"ci","files":[],"file_count":0,"label":null}],"problems":[],"omissions":[],"waiver":null,"checks":[],"links":[],"answered":[],"replies_to_readers":0,"was_closed":false}	1736251264.012474	0
project	2		78d3f80bc305848279d289a64fe7fc2fd899d123	t	{"pull":{"number":2,"url":"http://127.0.0.1:54085/maintainer/runtime-1/pulls/2","title":"Make it typo","body":"","author":"contributor","open":true,"head":"78d3f80bc305848279d289a64fe7fc2fd899d123","branch":"typo","base_branch":"main","fork":true,"labels":[],"updated":"2026-12-30T00:15:10Z"},"heads":["78d3f80bc305848279d289a64fe7fc2fd899d123"],"target":"274008c6596ebe7c90b62cd61d974515ec5fad75","base":"274008c6596ebe7c90b62cd61d974515ec5fad75","starts":[{"flow":"ci","files":[],"file_count":0,"label":null}],"problems":[],"omissions":[],"waiver":null,"checks":[],"links":[],"answered":[],"replies_to_readers":0,"was_closed":false}	1736251263.307021	0
\.
COPY public.queue (job_id, shard, run_id, scope, demand, rank, since, patience, unserved_since, files, kin) FROM stdin;
21	1	12		{"labels":["spare"],"fork":false,"device":false,"soc":null,"serial":null,"device_labels":[],"allow_virtual":false,"avoid_workers":[],"avoid_devices":[]}	1736251252.388778	1736251252.388778	1576800000	1736251253.11602	[]	
23	1	13		{"labels":[],"fork":false,"device":true,"soc":"SM8650","serial":null,"device_labels":[],"allow_virtual":true,"avoid_workers":[],"avoid_devices":[]}	1736254853.742726	1736251253.742726	1576800000	1736251254.303044	[]	project/ci/unit
\.
COPY public.refs (repo, ref, commit) FROM stdin;
project	refs/heads/faster	3951fd6538af8a339ce817ed49a0ce39dcc4bb99
project	refs/heads/fewer	a4fcbf778e19db4570ab661c78c4a80a9018ff24
project	refs/heads/gelu	5e4a7779920e6fa9a3a36de6493f970e02256b9b
project	refs/heads/next	6dbb211c0bd1161badc12156cc9960bcc84e4e58
project	refs/heads/topic	c88dad1588a52dbb96a8f48eb4c694932651f9a4
project	refs/heads/main	274008c6596ebe7c90b62cd61d974515ec5fad75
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
3	0	relu	-5634270292772659700		0	1	f	failed	\N		\N	\N	\N
3	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
3	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
3	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
3	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
3	5	relu	-5634270292772659700		0	2	f	failed	\N		\N	\N	\N
3	6	pool	-6195756245751790748		0	2	f	passed	\N		\N	\N	\N
3	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
3	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
3	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
4	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
4	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
4	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
4	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
4	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
5	0	relu	-5634270292772659700		0	1	f	passed	\N		\N	\N	\N
5	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
5	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
5	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
5	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
5	5	relu	-5634270292772659700		0	2	f	passed	\N		\N	\N	\N
5	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
5	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
5	8	driver	-8102580050967742323		0	2	f	passed	\N		\N	\N	\N
5	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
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
8	1	pool	-6195756245751790748		0	1	f	passed	\N		\N	\N	\N
8	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
8	3	driver	-8102580050967742323		0	1	f	passed	\N		\N	\N	\N
8	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
9	0	relu	-5634270292772659700		0	1	f	failed	\N		\N	\N	\N
9	1	pool	-6195756245751790748		0	1	f	failed	\N		\N	\N	\N
9	2	conv	-4309222374879245889		0	1	f	passed	\N		\N	\N	\N
9	3	driver	-8102580050967742323		0	1	f	failed	\N		\N	\N	\N
9	4	timer	4397155813001957257		0	1	f	passed	\N		\N	\N	\N
9	5	relu	-5634270292772659700		0	2	f	failed	\N		\N	\N	\N
9	6	pool	-6195756245751790748		0	2	f	failed	\N		\N	\N	\N
9	7	conv	-4309222374879245889		0	2	f	passed	\N		\N	\N	\N
9	8	driver	-8102580050967742323		0	2	f	failed	\N		\N	\N	\N
9	9	timer	4397155813001957257		0	2	f	passed	\N		\N	\N	\N
11	0	gelu	-7868177160694053653		0	1	f	failed	\N		\N	\N	\N
\.
COPY public.runs (id, scope, repo, flow, commit, title, actor, event, branch, tag, pr, fork, base_branch, target, base, snapshot, purpose, priority, key, avoid, secrets, rerun_of, options, inputs, partial, status, reason, message, blocking, cancelled_by, created, finished, revision) FROM stdin;
1		project	ci	85f6639a13c9fd0c4679bf675f73a6b83aad2102	Start	admin	manual	main	\N	\N	f	\N	\N	\N	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	passed	\N		f	\N	1736164854.680644	1736164860.085153	1736164860085
2		project	ci	c88dad1588a52dbb96a8f48eb4c694932651f9a4	Work on topic	admin	manual	topic	\N	\N	f	main	274008c6596ebe7c90b62cd61d974515ec5fad75	cd1625de9d86b880b58c351d15f5c418428d0e02	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164871.952261	1736164877.166653	1736164877166
3		project	ci	cd1625de9d86b880b58c351d15f5c418428d0e02	Add a README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	pull	experiment-afed24b7f60efc3b0b145fff38371bc712f931bcc6373a96dcdf2c73d4cd1107	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	passed	\N		f	\N	1736164874.59641	1736164876.605135	1736164876605
4		project	ci	274008c6596ebe7c90b62cd61d974515ec5fad75	Reword the README	admin	manual	main	\N	\N	f	\N	\N	\N	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164877.957835	1736164880.260438	1736164891456
5		project	ci	274008c6596ebe7c90b62cd61d974515ec5fad75	Reword the README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-0631f852643071728256e36bbdd5bed2dd65414908e11a850cc38667045a37ca	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	failed	\N		t	\N	1736164884.563359	1736164886.754841	1736164886754
6		project	ci	8aafd4ffc92b7f62ee47ea67b1c56ac0d234d567	Fuse pooling	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-9bf44c7b020ce6bee0f6d1d9642441f95e96311dd431624af6df57c3ab4e2aab	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	failed	\N		t	\N	1736164887.333333	1736164889.244441	1736164889244
7		project	ci	cd1625de9d86b880b58c351d15f5c418428d0e02	Add a README	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	bisection	experiment-3a60ef5a76cdd93ad612c0f9352e3fce5af95ba2fcb06921140acaffdccb2ad8	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	passed	\N		f	\N	1736164889.517442	1736164891.166876	1736164891166
8		project	ci	3951fd6538af8a339ce817ed49a0ce39dcc4bb99	Work on faster	maintainer	pull_request	faster	\N	1	f	main	274008c6596ebe7c90b62cd61d974515ec5fad75	274008c6596ebe7c90b62cd61d974515ec5fad75	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	failed	\N		t	\N	1736164898.948691	1736164903.432797	1736164903432
9		project	ci	78d3f80bc305848279d289a64fe7fc2fd899d123	Work on typo	contributor	pull_request	typo	\N	2	t	main	274008c6596ebe7c90b62cd61d974515ec5fad75	274008c6596ebe7c90b62cd61d974515ec5fad75	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	f	awaiting-approval	\N		t	\N	1736164918.573875	\N	1736164918573
10		project	nightly	274008c6596ebe7c90b62cd61d974515ec5fad75	Reword the README	schedule	schedule	main	\N	\N	f	\N	\N	\N	f	flow	schedule	cron/project/nightly/2025-01-07T02:00:00+00:00	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{}	f	passed	\N		f	\N	1736251227.668934	1736251248.825827	1736251248825
11		project	spare	5e4a7779920e6fa9a3a36de6493f970e02256b9b	Work on gelu	admin	manual	gelu	\N	\N	f	main	274008c6596ebe7c90b62cd61d974515ec5fad75	85f6639a13c9fd0c4679bf675f73a6b83aad2102	f	flow	pull	\N	[]	t	\N	{"inputs":{},"jobs":[],"device":null,"tests":[],"repeat":1}	{}	f	running	\N		t	\N	1736251250.055973	\N	1736251252364
12		project	spare	85f6639a13c9fd0c4679bf675f73a6b83aad2102	Start	admin	manual	main	\N	\N	f	\N	\N	\N	f	experiment	pull	experiment-5d5adee68460e6b7eac35016d87bec82b8def697e89b221aaa85317f226ecdb9	["sim-1"]	t	\N	{"inputs":{},"jobs":["check"],"device":null,"tests":[],"repeat":1}	{}	t	queued	\N		t	\N	1736251252.20332	\N	1736251252393
13		project	ci	c88dad1588a52dbb96a8f48eb4c694932651f9a4	Work on topic	admin	manual	topic	\N	\N	f	main	\N	\N	f	experiment	bisection	experiment-d777c1a8204bb6f9e362b6fccf544d6cd5a760573e84686442673951c8cf8bc5	[]	t	\N	{"inputs":{},"jobs":["unit"],"device":null,"tests":[],"repeat":1}	{"precision":"int8"}	t	queued	\N		t	\N	1736251253.551231	\N	1736251253745
\.
COPY public.schedules (id, repo, flow, cron, timezone, served, last_tick, last_run, paused_by, trouble) FROM stdin;
1	project	nightly	0 3 * * *	Europe/Berlin	1736215200	1736215200	10	\N	
\.
COPY public.series (variant, test_key, repo, flow, job, inputs, soc, virtual, test, runs, flakes, branch_runs, failures, duration, failing_since, failing_since_run, branch_run, last_seen) FROM stdin;
-1315089396720997393	-5634270292772659700	project	ci	unit	{"precision":"int8"}	SM8650	t	relu	4	0	2	0	\N	\N	\N	4	1736164903.354966
-1315089396720997393	-6195756245751790748	project	ci	unit	{"precision":"int8"}	SM8650	t	pool	4	0	2	1	\N	274008c6596ebe7c90b62cd61d974515ec5fad75	4	4	1736164903.354966
-1315089396720997393	-4309222374879245889	project	ci	unit	{"precision":"int8"}	SM8650	t	conv	4	0	2	0	\N	\N	\N	4	1736164903.354966
-1315089396720997393	-8102580050967742323	project	ci	unit	{"precision":"int8"}	SM8650	t	driver	4	0	2	0	\N	\N	\N	4	1736164903.354966
-1315089396720997393	4397155813001957257	project	ci	unit	{"precision":"int8"}	SM8650	t	timer	4	1	2	0	\N	\N	\N	4	1736164903.354966
\.
COPY public.shard_durations (job_id, durations) FROM stdin;
\.
COPY public.tokens (id, name, role, digest, created, revoked) FROM stdin;
1	admin	admin	bde9d08f0a8f2245cb5f7b07bfd2c8efb66bbbec5efb7be4355dc392029eec27	1736164827.896317	\N
2	lab-1	worker	4c96ec13ed5abea0e08b98417df1a26080d5f92cba1bd2477c25426cb25a78da	1736164830.2581	\N
\.
COPY public.watched (repo, flow, event, branch, run_id) FROM stdin;
project	nightly	schedule	main	10
\.
COPY public.withdrawals (serial, "time", reason) FROM stdin;
\.
COPY public.workers (scope, name, instance, replaced, sequence, version, slots, labels, forks, online, draining, drained_by, trouble, seen, deaf_since) FROM stdin;
	lab-1	7dc5544d449a5ff0	ad957e534395fc74	1	0.1.0	2	["linux","x86_64","lab","again"]	f	f	t	\N		1736251252.57778	\N
\.
SELECT pg_catalog.setval('public.attempts_id_seq', 11, true);
SELECT pg_catalog.setval('public.audit_id_seq', 4, true);
SELECT pg_catalog.setval('public.deliveries_id_seq', 1, false);
SELECT pg_catalog.setval('public.experiments_id_seq', 2, true);
SELECT pg_catalog.setval('public.flakes_id_seq', 1, true);
SELECT pg_catalog.setval('public.incidents_id_seq', 1, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 23, true);
SELECT pg_catalog.setval('public.notices_id_seq', 1, false);
SELECT pg_catalog.setval('public.outbox_id_seq', 6, true);
SELECT pg_catalog.setval('public.runs_id_seq', 13, true);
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
