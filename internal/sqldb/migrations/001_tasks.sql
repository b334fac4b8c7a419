-- One row. Each write transaction updates it first, which puts writers in line
-- on PostgreSQL too, so event ids rise in the order of commits.
CREATE TABLE event_counter (last_event_id BIGINT NOT NULL);
INSERT INTO event_counter VALUES (0);

CREATE TABLE task_runs (
    -- OpenClaw's columns.
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    runtime TEXT NOT NULL,
    task_kind TEXT,
    source_id TEXT,
    requester_session_key TEXT,
    owner_key TEXT NOT NULL,
    scope_kind TEXT NOT NULL,
    child_session_key TEXT,
    parent_flow_id TEXT,
    parent_task_id TEXT,
    agent_id TEXT,
    requester_agent_id TEXT,
    run_id TEXT /*postgres: COLLATE "C"*/,
    execution_owner_host TEXT,
    execution_owner_pid BIGINT,
    execution_owner_start_identity BIGINT,
    label TEXT,
    task TEXT NOT NULL,
    status TEXT NOT NULL,
    delivery_status TEXT NOT NULL,
    notify_policy TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT,
    last_event_at BIGINT,
    cleanup_after BIGINT,
    tool_use_count BIGINT,
    last_tool_name TEXT,
    error TEXT,
    progress_summary TEXT,
    terminal_summary TEXT,
    terminal_outcome TEXT,
    detail_json TEXT,

    -- errand's own.
    runner TEXT,
    -- Breaks ties in created_at: the id of the first event or, for an imported
    -- task, its creation time before repairs, which is what OpenClaw sorts by.
    created_order BIGINT NOT NULL DEFAULT 0,
    request_json TEXT,
    idempotency_key TEXT,
    cwd TEXT,
    attempt BIGINT,
    max_attempts BIGINT,
    exit_code BIGINT,
    exit_signal TEXT,
    note TEXT,
    waiting_for TEXT,
    approval_id TEXT,
    cancel_requested_at BIGINT,
    cancel_reason TEXT,
    gone_since BIGINT,
    dismissed_at BIGINT,
    delivery_error TEXT,
    lease_ms BIGINT
);

-- A page of the list, under each combination of filters, is one index range.
CREATE INDEX task_runs_newest ON task_runs (created_at, created_order, task_id);
CREATE INDEX task_runs_status ON task_runs (status, created_at, created_order, task_id);
CREATE INDEX task_runs_runtime ON task_runs (runtime, created_at, created_order, task_id);
CREATE INDEX task_runs_status_runtime ON task_runs (status, runtime, created_at, created_order, task_id);

CREATE INDEX task_runs_run ON task_runs (run_id);
CREATE INDEX task_runs_owner ON task_runs (owner_key, created_at);
CREATE INDEX task_runs_requester ON task_runs (requester_session_key, created_at) WHERE requester_session_key IS NOT NULL;
CREATE INDEX task_runs_child ON task_runs (child_session_key, created_at) WHERE child_session_key IS NOT NULL;
CREATE INDEX task_runs_parent ON task_runs (parent_task_id) WHERE parent_task_id IS NOT NULL;
CREATE UNIQUE INDEX task_runs_key ON task_runs (idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE task_delivery_state (
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    requester_origin_json TEXT,
    last_notified_event_at BIGINT,
    -- Names the receiver. NULL when nothing is ever sent for the task.
    destination TEXT
) /*sqlite: WITHOUT ROWID*/;

CREATE TABLE task_events (
    event_id /*sqlite: INTEGER*/ /*postgres: BIGINT*/ NOT NULL PRIMARY KEY,
    task_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    attempt BIGINT,
    message TEXT
);
CREATE INDEX task_events_task ON task_events (task_id, event_id);

-- Attempts that wait for a slot. Only a task with a row here is ever started.
CREATE TABLE task_queue (
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    owner_key TEXT NOT NULL,
    -- The round in which the task goes; each owner has one task in a round.
    -- Retries have round 0, as they are older than all that is queued.
    round BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    not_before BIGINT NOT NULL
);
CREATE INDEX task_queue_order ON task_queue (round, seq);
CREATE INDEX task_queue_owner ON task_queue (owner_key, round);
CREATE INDEX task_queue_due ON task_queue (not_before);

-- One row: the latest round that a task was taken from. It takes no newcomers.
CREATE TABLE queue_round (round BIGINT NOT NULL);
INSERT INTO queue_round VALUES (0);

CREATE TABLE task_approvals (
    task_id TEXT NOT NULL,
    approval_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    title TEXT NOT NULL,
    asked_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    decision TEXT,
    reason TEXT,
    PRIMARY KEY (task_id, approval_id)
);

-- Notices that are owed. A row goes when it is delivered. A result that could
-- not be delivered stays, with failed = 1, so that it can be sent again.
CREATE TABLE task_outbox (
    event_id /*sqlite: INTEGER*/ /*postgres: BIGINT*/ NOT NULL PRIMARY KEY,
    task_id TEXT NOT NULL,
    destination TEXT NOT NULL,
    type TEXT NOT NULL,
    task_json TEXT NOT NULL,
    at BIGINT NOT NULL,
    owed_since BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    next_attempt_at BIGINT NOT NULL DEFAULT 0,
    failed BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX task_outbox_owed ON task_outbox (destination, event_id) WHERE failed = 0;
CREATE INDEX task_outbox_task ON task_outbox (task_id, event_id);

-- Destinations that nothing may be sent to for now.
CREATE TABLE outbox_holds (
    destination TEXT NOT NULL PRIMARY KEY,
    held_until BIGINT NOT NULL
);
