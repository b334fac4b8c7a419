-- A task of a batch names the batch's own task, and the item that it was made for.
ALTER TABLE task_runs ADD COLUMN batch_id TEXT;
ALTER TABLE task_runs ADD COLUMN batch_item TEXT;
-- The batch's own task counts their ends, so that the counts outlast a task that is deleted.
ALTER TABLE task_runs ADD COLUMN batch_json TEXT;
CREATE INDEX task_runs_batch ON task_runs (batch_id, created_at, created_order, task_id) WHERE batch_id IS NOT NULL;
