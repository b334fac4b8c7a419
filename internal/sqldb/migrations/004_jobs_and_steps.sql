CREATE TABLE cron_jobs (
    job_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    -- These three repeat parts of spec_json, to be looked up by.
    name TEXT NOT NULL,
    declaration_key TEXT,
    session_key TEXT,
    spec_json TEXT,
    enabled BIGINT NOT NULL,
    revision TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    -- The earliest due time that has been neither run nor skipped.
    due_at BIGINT,
    state_json TEXT
);
CREATE INDEX cron_jobs_due ON cron_jobs (due_at) WHERE enabled = 1;
CREATE INDEX cron_jobs_name ON cron_jobs (name);
CREATE INDEX cron_jobs_session ON cron_jobs (session_key) WHERE session_key IS NOT NULL;
CREATE UNIQUE INDEX cron_jobs_key ON cron_jobs (declaration_key) WHERE declaration_key IS NOT NULL;

CREATE INDEX task_runs_source ON task_runs (source_id, created_at, created_order, task_id) WHERE source_id IS NOT NULL;
CREATE INDEX task_runs_unfinished ON task_runs (source_id) WHERE lane = 'cron' AND source_id IS NOT NULL AND ended_at IS NULL;
CREATE INDEX sessions_of_runs ON sessions (updated_at) WHERE session_key LIKE 'agent:%:cron:%:run:%';

-- What an active task waits for, or has waited for and may read the result of. A task
-- that is needed is never pruned.
CREATE TABLE task_needs (
    task_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    needed_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (task_id, position)
);
CREATE INDEX task_needs_needed ON task_needs (needed_id);

CREATE TABLE flow_steps (
    flow_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    step_id TEXT NOT NULL,
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    needs_json TEXT,
    run_when TEXT NOT NULL,
    reused BIGINT NOT NULL,
    -- 1 if it was skipped with nothing amiss, 2 if because of a failure.
    skipped BIGINT NOT NULL,
    PRIMARY KEY (flow_id, position)
);
CREATE INDEX flow_steps_task ON flow_steps (task_id);
