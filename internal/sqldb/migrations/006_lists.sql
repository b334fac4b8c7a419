-- The Control UI lists tasks by when they ended. A query must repeat an index's
-- expression and condition to the letter.
CREATE INDEX task_runs_finished ON task_runs ((COALESCE(ended_at, created_at)), task_id, runtime, status)
    WHERE status NOT IN ('queued', 'running');
CREATE INDEX task_runs_outcome ON task_runs (status, (COALESCE(ended_at, created_at)), task_id, runtime)
    WHERE status NOT IN ('queued', 'running');
CREATE INDEX task_runs_agent ON task_runs (agent_id, (COALESCE(ended_at, created_at)), task_id) WHERE agent_id IS NOT NULL;
CREATE INDEX task_runs_asker ON task_runs (requester_agent_id, (COALESCE(ended_at, created_at)), task_id) WHERE requester_agent_id IS NOT NULL;
