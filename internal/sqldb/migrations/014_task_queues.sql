-- The named queue that a task is in, its priority, and the time before which it does not start.
ALTER TABLE task_runs ADD COLUMN queue TEXT;
ALTER TABLE task_runs ADD COLUMN priority BIGINT;
ALTER TABLE task_runs ADD COLUMN start_at BIGINT;
CREATE INDEX task_runs_queue ON task_runs (queue, status) WHERE queue IS NOT NULL;
