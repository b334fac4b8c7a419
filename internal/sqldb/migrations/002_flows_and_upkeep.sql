CREATE TABLE flow_runs (
    -- OpenClaw's columns.
    flow_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    shape TEXT,
    sync_mode TEXT NOT NULL,
    owner_key TEXT NOT NULL,
    requester_origin_json TEXT,
    controller_id TEXT,
    revision BIGINT NOT NULL,
    status TEXT NOT NULL,
    notify_policy TEXT NOT NULL,
    goal TEXT NOT NULL,
    current_step TEXT,
    blocked_task_id TEXT,
    blocked_summary TEXT,
    state_json TEXT,
    wait_json TEXT,
    cancel_requested_at BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    ended_at BIGINT,

    -- errand's own.
    import_notes TEXT
);
CREATE INDEX flow_runs_newest ON flow_runs (created_at DESC, flow_id);
CREATE INDEX flow_runs_status ON flow_runs (status, created_at DESC, flow_id);
CREATE INDEX flow_runs_owner ON flow_runs (owner_key, created_at);
CREATE INDEX flow_runs_age ON flow_runs ((COALESCE(ended_at, updated_at)));
CREATE INDEX task_runs_flow ON task_runs (parent_flow_id, created_at) WHERE parent_flow_id IS NOT NULL;

-- The audit and the sweep find their rows through these, and so read no record
-- that ended well. A query must repeat an index's condition to the letter.
CREATE INDEX task_runs_cleanup ON task_runs (cleanup_after);
CREATE INDEX task_runs_lost ON task_runs (status, ended_at) WHERE status = 'lost';
CREATE INDEX task_runs_undelivered ON task_runs (task_id) WHERE delivery_status = 'failed';
CREATE INDEX task_runs_blocked ON task_runs (status, created_at, created_order, task_id)
    WHERE status = 'succeeded' AND (terminal_outcome = 'blocked' OR delivery_status = 'failed' AND runner <> 'imported');
CREATE INDEX task_runs_disordered ON task_runs (task_id)
    WHERE (started_at < created_at OR ended_at < started_at OR ended_at < created_at);
CREATE INDEX flow_runs_unsettled ON flow_runs (flow_id) WHERE (
    status NOT IN ('succeeded', 'failed', 'cancelled', 'lost') OR sync_mode NOT IN ('managed', 'task_mirrored')
    OR notify_policy NOT IN ('done_only', 'state_changes', 'silent')
    OR ended_at IS NULL OR updated_at < created_at OR ended_at < updated_at);
-- PostgreSQL 15 cannot test JSON in an index, and its rows are not edited by hand.
-- Older versions of SQLite differ on json_valid(NULL). Without the COALESCE, an
-- operator's sqlite3 would find these indexes corrupt.
/*sqlite:
CREATE INDEX task_runs_broken ON task_runs (task_id)
    WHERE (json_valid(COALESCE(detail_json, '0')) = 0 OR json_valid(COALESCE(request_json, '0')) = 0);
CREATE INDEX task_delivery_state_broken ON task_delivery_state (task_id) WHERE json_valid(COALESCE(requester_origin_json, '0')) = 0;
*/

-- Every record that was ever imported, so that a later import does not bring
-- back what has been pruned since.
CREATE TABLE imports (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);
