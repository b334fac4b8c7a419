ALTER TABLE task_runs ADD COLUMN lane TEXT;
ALTER TABLE task_runs ADD COLUMN paused_at BIGINT;
ALTER TABLE task_runs ADD COLUMN attempt_started_at BIGINT;
ALTER TABLE task_runs ADD COLUMN max_tokens BIGINT;
ALTER TABLE task_runs ADD COLUMN usage_json TEXT;
ALTER TABLE task_runs ADD COLUMN tree_usage_json TEXT;
ALTER TABLE task_runs ADD COLUMN files_json TEXT;
-- What a media job needs to go on after a restart without paying again.
ALTER TABLE task_runs ADD COLUMN ticket TEXT;
CREATE INDEX task_runs_orphaned ON task_runs (task_id) WHERE delivery_status = 'parent_missing';
CREATE INDEX task_runs_asked ON task_runs (requester_session_key, status) WHERE requester_session_key IS NOT NULL;

-- Each lane has its own slots. A paused task waits in the lane 'free', which
-- needs none, with its deadline as not_before.
ALTER TABLE task_queue ADD COLUMN lane TEXT NOT NULL DEFAULT '';
-- The session that another turn must leave first.
ALTER TABLE task_queue ADD COLUMN behind TEXT;
DROP INDEX task_queue_order;
DROP INDEX task_queue_due;
CREATE INDEX task_queue_order ON task_queue (lane, round, seq);
CREATE INDEX task_queue_due ON task_queue (lane, not_before);
CREATE INDEX task_queue_behind ON task_queue (behind, seq) WHERE behind IS NOT NULL;

ALTER TABLE task_delivery_state ADD COLUMN via TEXT;
ALTER TABLE task_delivery_state ADD COLUMN wake_depth BIGINT;
-- The chat message that progress is edited into, and when that last happened.
ALTER TABLE task_delivery_state ADD COLUMN status_message_id TEXT;
ALTER TABLE task_delivery_state ADD COLUMN status_sent_at BIGINT;

-- An agent's own words or files, in place of the usual notice.
ALTER TABLE task_outbox ADD COLUMN content_json TEXT;
ALTER TABLE task_outbox ADD COLUMN parts_sent BIGINT NOT NULL DEFAULT 0;

CREATE TABLE sessions (
    session_key TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    agent_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    last_route_json TEXT,
    last_seq BIGINT NOT NULL,
    busy BIGINT NOT NULL,
    task_id TEXT,
    turn_json TEXT,
    closed_at BIGINT,
    tombstoned_at BIGINT,
    bound_to TEXT,
    yielded BIGINT NOT NULL,
    tripped BIGINT NOT NULL,
    beat_at BIGINT
);
CREATE INDEX sessions_newest ON sessions (updated_at, session_key);
CREATE INDEX sessions_chatting ON sessions (session_key) WHERE busy = 1 AND task_id IS NULL;
CREATE INDEX sessions_acp ON sessions (session_key) WHERE kind = 'acp';
CREATE INDEX sessions_bound ON sessions (bound_to) WHERE bound_to IS NOT NULL;

CREATE TABLE session_messages (
    session_key TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    role TEXT NOT NULL,
    task_id TEXT,
    text TEXT NOT NULL,
    about_task_id TEXT,
    calls_json TEXT,
    call_id TEXT,
    failed BIGINT NOT NULL,
    PRIMARY KEY (session_key, seq)
);

-- What a session has yet to hear. A row goes in the transaction that puts it in
-- the transcript.
CREATE TABLE session_inbox (
    item_id /*sqlite: INTEGER*/ /*postgres: BIGINT*/ NOT NULL PRIMARY KEY,
    session_key TEXT NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    urgency BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    for_task_id TEXT,
    about_task_id TEXT,
    route_json TEXT,
    wake_depth BIGINT NOT NULL
);
CREATE INDEX session_inbox_session ON session_inbox (session_key, item_id);
CREATE INDEX session_inbox_waking ON session_inbox (session_key) WHERE urgency > 0 AND for_task_id IS NULL;

-- The ids of messages that were taken in, so that a redelivery is dropped.
CREATE TABLE heard (
    message_id TEXT NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL
);
CREATE INDEX heard_age ON heard (at);

-- Each agent's tokens on the last day that it used any.
CREATE TABLE agent_usage (
    agent_id TEXT NOT NULL PRIMARY KEY,
    day TEXT NOT NULL,
    tokens BIGINT NOT NULL
);
