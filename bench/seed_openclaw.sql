-- Copies the tasks and flows of the attached ledger into OpenClaw's.
BEGIN;
DELETE FROM main.task_runs;

INSERT INTO main.task_runs (task_id, runtime, owner_key, scope_kind, child_session_key, parent_flow_id, agent_id, run_id, label, task,
    status, delivery_status, notify_policy, created_at, started_at, ended_at, last_event_at, cleanup_after, error, terminal_summary)
SELECT task_id, runtime, owner_key, scope_kind, child_session_key, parent_flow_id, agent_id, run_id, label, task,
    status, delivery_status, notify_policy, created_at, started_at, ended_at, last_event_at, cleanup_after, error, terminal_summary
FROM errand.task_runs;

INSERT INTO main.task_delivery_state (task_id, requester_origin_json)
SELECT task_id, requester_origin_json FROM errand.task_delivery_state;

INSERT INTO main.flow_runs (flow_id, sync_mode, owner_key, revision, status, notify_policy, goal, created_at, updated_at, ended_at)
SELECT flow_id, sync_mode, owner_key, revision, status, notify_policy, goal, created_at, updated_at, ended_at FROM errand.flow_runs;

COMMIT;
