-- Whether a task's processes run in a sandbox. In a fleet, only a node that can confine them takes it.
ALTER TABLE task_runs ADD COLUMN sandboxed INTEGER;
