-- With batch_id in these indexes, a list can pass over the tasks of a batch without reading their rows.
DROP INDEX task_runs_status;
DROP INDEX task_runs_finished;
DROP INDEX task_runs_outcome;
CREATE INDEX task_runs_status ON task_runs (status, created_at, created_order, task_id, batch_id);
CREATE INDEX task_runs_finished ON task_runs ((COALESCE(ended_at, created_at)), task_id, runtime, status, batch_id)
    WHERE status NOT IN ('queued', 'running');
CREATE INDEX task_runs_outcome ON task_runs (status, (COALESCE(ended_at, created_at)), task_id, runtime, batch_id)
    WHERE status NOT IN ('queued', 'running');

-- Every page counts the open requests, however many tasks are queued.
CREATE INDEX task_runs_asking ON task_runs (created_at, created_order, task_id) WHERE approval_id IS NOT NULL;

CREATE INDEX task_runs_usage ON task_runs (ended_at, agent_id, usage_json) WHERE usage_json IS NOT NULL;
