-- Fills an empty ledger with given.n ended tasks from the last 20 hours. Of each
-- 200, 16 failed, 4 timed out, 6 were cancelled, 1 was lost and 1 could not be
-- delivered. A fifth are agents' tasks, with flows; a third have a webhook.
BEGIN;

CREATE TEMP TABLE seed AS
WITH RECURSIVE counter (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter, given WHERE i < n)
SELECT i,
    lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-' || hex(randomblob(2)) || '-'
        || hex(randomblob(2)) || '-' || hex(randomblob(6))) AS id,
    now - 72000000 + i * 71000000 / n AS at,
    i % 5 = 0 AS agent,
    i % 3 = 0 OR i % 200 = 27 AS hooked,
    CASE WHEN i % 200 < 16 THEN 'failed' WHEN i % 200 < 20 THEN 'timed_out' WHEN i % 200 < 26 THEN 'cancelled'
        WHEN i % 200 = 26 THEN 'lost' ELSE 'succeeded' END AS status
FROM counter, given;

INSERT INTO task_runs (task_id, runtime, owner_key, scope_kind, child_session_key, parent_flow_id, agent_id, run_id, label, task,
    status, delivery_status, notify_policy, created_at, started_at, ended_at, last_event_at, cleanup_after,
    error, terminal_summary, runner, created_order, request_json, cwd, attempt, max_attempts, exit_code)
SELECT id, iif(agent, 'acp', 'cli'), 'local', 'system', iif(agent, 'agent:codex:acp:' || id, NULL), iif(agent, 'f' || substr(id, 2), NULL),
    iif(agent, 'codex', NULL), id, 'nightly ' || i, 'make -C services/billing test SHARD=' || i,
    status, CASE WHEN i % 200 = 27 THEN 'failed' WHEN hooked THEN 'delivered' ELSE 'not_applicable' END,
    iif(hooked, 'done_only', 'silent'), at, at + 2, at + 9000, at + 9000, at + 9000 + iif(status = 'lost', 86400000, 604800000),
    iif(status = 'succeeded', NULL, 'exit 2: make: *** [Makefile:14: test] Error 1'), 'ok  services/billing  8.912s',
    'process', 3 * i, json_object('command', json_array('make', '-C', 'services/billing', 'test'), 'cwd', '/srv/shop'),
    '/srv/shop', 1, 1, iif(status = 'succeeded', 0, 2)
FROM seed;

INSERT INTO task_delivery_state (task_id, requester_origin_json, destination)
SELECT id, '{"channel":"webhook","to":"https://example.com/hook"}', 'webhook' FROM seed WHERE hooked;

INSERT INTO flow_runs (flow_id, sync_mode, owner_key, revision, status, notify_policy, goal, created_at, updated_at, ended_at)
SELECT 'f' || substr(id, 2), 'task_mirrored', 'local', 2, replace(status, 'timed_out', 'failed'), 'done_only', 'nightly ' || i,
    at, at + 9000, at + 9000
FROM seed WHERE agent;

INSERT INTO task_events (event_id, task_id, at, kind, status, attempt)
SELECT 3 * i + step, id, at, kind, COALESCE(after, status), 1
FROM seed, (SELECT 0 AS step, 'created' AS kind, 'queued' AS after UNION ALL SELECT 1, 'started', 'running' UNION ALL SELECT 2, 'ended', NULL);
UPDATE event_counter SET last_event_id = (SELECT MAX(event_id) FROM task_events);
INSERT INTO ended_counts SELECT status, runtime, 0, COUNT(*) FROM task_runs GROUP BY status, runtime;

COMMIT;
