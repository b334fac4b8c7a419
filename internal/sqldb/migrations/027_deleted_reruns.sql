-- When a rerun is deleted, the tasks that it repeated keep how it ended.
ALTER TABLE task_runs ADD COLUMN deleted_rerun_status TEXT;
CREATE INDEX task_runs_rerun_as ON task_runs (rerun_as) WHERE rerun_as IS NOT NULL;
