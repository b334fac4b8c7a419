-- The token that registered a task, if that token had no scope admin.
ALTER TABLE task_runs ADD COLUMN registered_by TEXT;
-- Nobody knows who registered the work that is running, and it must be able to report its end.
UPDATE task_runs SET registered_by = 'unknown' WHERE runner = 'remote' AND status IN ('queued', 'running');

-- Where such a token's tasks may send notices: as people read that, and as the outbox names it.
ALTER TABLE api_tokens ADD COLUMN post_to_json TEXT;
ALTER TABLE api_tokens ADD COLUMN destinations_json TEXT;
