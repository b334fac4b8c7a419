ALTER TABLE task_runs ADD COLUMN continuations BIGINT;
ALTER TABLE task_runs ADD COLUMN max_cost_json TEXT;

-- What was said to an agent's task while it was active.
CREATE TABLE task_replies (
    reply_id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    text TEXT NOT NULL,
    unread BIGINT NOT NULL
);
CREATE INDEX task_replies_task ON task_replies (task_id);

-- What an active agent's task must know to go on. The last three are set while it waits for a usage limit.
CREATE TABLE task_followups (
    task_id TEXT PRIMARY KEY,
    state_json TEXT NOT NULL,
    limited_agent TEXT,
    limited_node TEXT,
    limited_until BIGINT
);
