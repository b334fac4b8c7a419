-- These list the managed flows without reading the mirrored ones, which are far more.
CREATE INDEX flow_runs_mode ON flow_runs (sync_mode, created_at DESC, flow_id);
CREATE INDEX flow_runs_mode_status ON flow_runs (sync_mode, status, created_at DESC, flow_id);
