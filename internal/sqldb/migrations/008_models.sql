-- The model that answered a task last, and the permission mode of a coding agent.
ALTER TABLE task_runs ADD COLUMN model TEXT;
ALTER TABLE task_runs ADD COLUMN mode TEXT;
