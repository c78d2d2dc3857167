CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.allowances (
    id text NOT NULL,
    turns integer DEFAULT 0 NOT NULL,
    exhausted integer DEFAULT 0 NOT NULL
);
CREATE TABLE public.calls (
    id bigint NOT NULL,
    task bigint NOT NULL,
    request text NOT NULL,
    agent text NOT NULL,
    history text NOT NULL,
    purpose text NOT NULL,
    model text NOT NULL,
    prefix text NOT NULL,
    last_entry bigint NOT NULL,
    input_tokens integer DEFAULT 0 NOT NULL,
    output_tokens integer DEFAULT 0 NOT NULL,
    cached_tokens integer DEFAULT 0 NOT NULL,
    cost double precision,
    error text,
    at double precision NOT NULL,
    seconds double precision NOT NULL,
    room text DEFAULT ''::text NOT NULL,
    allowance text DEFAULT ''::text NOT NULL,
    project text DEFAULT ''::text NOT NULL,
    slot integer DEFAULT 0 NOT NULL,
    fence integer
);
CREATE SEQUENCE public.calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.calls_id_seq OWNED BY public.calls.id;
CREATE TABLE public.facts (
    scope text NOT NULL,
    name text NOT NULL,
    value text NOT NULL,
    at double precision DEFAULT '0'::double precision NOT NULL
);
CREATE TABLE public.journal (
    id bigint NOT NULL,
    history text NOT NULL,
    task bigint NOT NULL,
    turn integer DEFAULT 0 NOT NULL,
    kind text NOT NULL,
    body text NOT NULL,
    at double precision NOT NULL
);
CREATE SEQUENCE public.journal_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.journal_id_seq OWNED BY public.journal.id;
CREATE TABLE public.leases (
    name text NOT NULL,
    owner text NOT NULL,
    until double precision NOT NULL
);
CREATE TABLE public.messages (
    id bigint NOT NULL,
    room text NOT NULL,
    key text,
    role text NOT NULL,
    author text NOT NULL,
    name text NOT NULL,
    text text NOT NULL,
    request text,
    task bigint,
    history text,
    extras text,
    at double precision NOT NULL
);
CREATE SEQUENCE public.messages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.messages_id_seq OWNED BY public.messages.id;
CREATE TABLE public.note_terms (
    space text NOT NULL,
    term text NOT NULL,
    note bigint NOT NULL
);
CREATE TABLE public.notes (
    id bigint NOT NULL,
    space text NOT NULL,
    key text NOT NULL,
    text text NOT NULL,
    at double precision NOT NULL
);
CREATE SEQUENCE public.notes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.notes_id_seq OWNED BY public.notes.id;
CREATE TABLE public.outbox (
    id bigint NOT NULL,
    room text NOT NULL,
    lane text NOT NULL,
    state text NOT NULL,
    due double precision NOT NULL,
    fence integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    owner text,
    lease_until double precision,
    error text,
    created_at double precision NOT NULL,
    key text NOT NULL,
    message bigint NOT NULL,
    request text,
    post text NOT NULL,
    parts_sent integer DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.outbox_id_seq OWNED BY public.outbox.id;
CREATE TABLE public.prompt_parts (
    digest text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.rates (
    key text NOT NULL,
    full_at double precision NOT NULL,
    refused_at double precision NOT NULL
);
CREATE TABLE public.receipts (
    id bigint NOT NULL,
    account text NOT NULL,
    chat text NOT NULL,
    platform_id text NOT NULL,
    room text NOT NULL,
    message bigint,
    request text,
    sender text NOT NULL,
    agents text NOT NULL,
    tier text NOT NULL,
    why text NOT NULL,
    at double precision NOT NULL
);
CREATE SEQUENCE public.receipts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.receipts_id_seq OWNED BY public.receipts.id;
CREATE TABLE public.runs (
    id bigint NOT NULL,
    task bigint NOT NULL,
    stale integer DEFAULT 0 NOT NULL,
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    key text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    room text NOT NULL,
    definition text NOT NULL,
    given text NOT NULL,
    progress text NOT NULL
);
CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.sent (
    room text NOT NULL,
    platform_id text NOT NULL,
    account text NOT NULL,
    message bigint NOT NULL
);
CREATE TABLE public.spend_slots (
    slot integer NOT NULL,
    agent text NOT NULL,
    cost double precision NOT NULL
);
CREATE TABLE public.tasks (
    id bigint NOT NULL,
    room text NOT NULL,
    lane text NOT NULL,
    state text NOT NULL,
    due double precision NOT NULL,
    fence integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    owner text,
    lease_until double precision,
    error text,
    created_at double precision NOT NULL,
    kind text NOT NULL,
    agent text NOT NULL,
    conversation text NOT NULL,
    request text NOT NULL,
    allowance text NOT NULL,
    parent bigint,
    input text NOT NULL,
    origin text NOT NULL,
    data text NOT NULL,
    message bigint,
    reply bigint,
    result text,
    waits_for text,
    turn integer DEFAULT 0 NOT NULL,
    mid_turn integer DEFAULT 0 NOT NULL,
    collected integer DEFAULT 0 NOT NULL,
    started_at double precision,
    ended_at double precision
);
CREATE SEQUENCE public.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tasks_id_seq OWNED BY public.tasks.id;
ALTER TABLE ONLY public.calls ALTER COLUMN id SET DEFAULT nextval('public.calls_id_seq'::regclass);
ALTER TABLE ONLY public.journal ALTER COLUMN id SET DEFAULT nextval('public.journal_id_seq'::regclass);
ALTER TABLE ONLY public.messages ALTER COLUMN id SET DEFAULT nextval('public.messages_id_seq'::regclass);
ALTER TABLE ONLY public.notes ALTER COLUMN id SET DEFAULT nextval('public.notes_id_seq'::regclass);
ALTER TABLE ONLY public.outbox ALTER COLUMN id SET DEFAULT nextval('public.outbox_id_seq'::regclass);
ALTER TABLE ONLY public.receipts ALTER COLUMN id SET DEFAULT nextval('public.receipts_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.tasks ALTER COLUMN id SET DEFAULT nextval('public.tasks_id_seq'::regclass);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.allowances
    ADD CONSTRAINT allowances_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (scope, name);
ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.note_terms
    ADD CONSTRAINT note_terms_pkey PRIMARY KEY (space, term, note);
ALTER TABLE ONLY public.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.prompt_parts
    ADD CONSTRAINT prompt_parts_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sent
    ADD CONSTRAINT sent_pkey PRIMARY KEY (room, platform_id, account);
ALTER TABLE ONLY public.spend_slots
    ADD CONSTRAINT spend_slots_pkey PRIMARY KEY (slot, agent);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
CREATE INDEX calls_by_request ON public.calls USING btree (request);
CREATE INDEX calls_by_room ON public.calls USING btree (room, at);
CREATE INDEX calls_by_time ON public.calls USING btree (at);
CREATE INDEX calls_of_allowance ON public.calls USING btree (allowance) WHERE (cost > (0)::double precision);
CREATE INDEX calls_of_project ON public.calls USING btree (project) WHERE (cost > (0)::double precision);
CREATE INDEX calls_unsettled ON public.calls USING btree (fence) WHERE (fence IS NOT NULL);
CREATE INDEX journal_by_history ON public.journal USING btree (history, id);
CREATE INDEX journal_by_task ON public.journal USING btree (task);
CREATE INDEX messages_by_request ON public.messages USING btree (request);
CREATE INDEX messages_by_room ON public.messages USING btree (room, id);
CREATE UNIQUE INDEX messages_once ON public.messages USING btree (room, key);
CREATE INDEX notes_by_space ON public.notes USING btree (space, id);
CREATE UNIQUE INDEX notes_once ON public.notes USING btree (space, key);
CREATE INDEX outbox_by_due ON public.outbox USING btree (state, due);
CREATE INDEX outbox_by_lane ON public.outbox USING btree (lane, state, id);
CREATE INDEX receipts_by_message ON public.receipts USING btree (message);
CREATE INDEX receipts_by_room ON public.receipts USING btree (room, id);
CREATE INDEX receipts_of_events ON public.receipts USING btree (request) WHERE (message IS NULL);
CREATE UNIQUE INDEX receipts_once ON public.receipts USING btree (account, chat, platform_id);
CREATE INDEX receipts_unanswered ON public.receipts USING btree (id) WHERE ((agents = ''::text) AND (tier <> 'command'::text));
CREATE UNIQUE INDEX runs_by_key ON public.runs USING btree (key);
CREATE INDEX runs_by_kind ON public.runs USING btree (kind, id);
CREATE INDEX runs_by_name ON public.runs USING btree (kind, name, id);
CREATE INDEX runs_by_task ON public.runs USING btree (task);
CREATE INDEX runs_stale ON public.runs USING btree (stale);
CREATE INDEX tasks_by_agent ON public.tasks USING btree (agent, id);
CREATE INDEX tasks_by_due ON public.tasks USING btree (state, due);
CREATE INDEX tasks_by_end ON public.tasks USING btree (ended_at) WHERE (ended_at IS NOT NULL);
CREATE INDEX tasks_by_lane ON public.tasks USING btree (lane, state, id);
CREATE INDEX tasks_by_parent ON public.tasks USING btree (parent, id);
CREATE INDEX tasks_by_request ON public.tasks USING btree (request);
CREATE INDEX tasks_by_room ON public.tasks USING btree (room, state);
CREATE INDEX tasks_failed ON public.tasks USING btree (state, id) WHERE (state = 'failed'::text);
