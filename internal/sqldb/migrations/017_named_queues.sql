-- The named queues. The row with no name has no limit, and its pause holds all work.
CREATE TABLE queues (
    name TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    max_running BIGINT NOT NULL,
    paused_at BIGINT,
    resumed_at BIGINT
);
INSERT INTO queues (name, max_running) VALUES ('', 0);

ALTER TABLE task_queue ADD COLUMN queue TEXT NOT NULL DEFAULT '';
ALTER TABLE task_queue ADD COLUMN priority BIGINT NOT NULL DEFAULT 0;
-- 0: nothing holds the task back. 1: a pause does. 2: it also needs a place in its queue.
ALTER TABLE task_queue ADD COLUMN stage BIGINT NOT NULL DEFAULT 0;
UPDATE task_queue SET stage = 1 WHERE lane <> 'free' AND EXISTS (
    SELECT 1 FROM task_runs t WHERE t.task_id = task_queue.task_id AND t.paused_at IS NULL
    AND (t.status = 'queued' OR t.attempt > 1 AND t.attempt_started_at IS NULL));

DROP INDEX task_queue_order;
DROP INDEX task_queue_due;
DROP INDEX task_queue_owner;
CREATE INDEX task_queue_order ON task_queue (lane, queue, stage, priority DESC, round, seq) WHERE stage < 2;
CREATE INDEX task_queue_places ON task_queue (queue, priority DESC, round, seq) WHERE stage = 2;
CREATE INDEX task_queue_due ON task_queue (lane, queue, stage, not_before, seq);
CREATE INDEX task_queue_owner ON task_queue (owner_key, queue, priority, round);

-- The calls in which a task of a named queue waits for another task, or for several if awaited_id is empty.
CREATE TABLE task_waits (
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    wait_id TEXT NOT NULL,
    awaited_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    PRIMARY KEY (task_id, wait_id)
);

-- 1 if the needed task only has to end, and need not succeed.
ALTER TABLE task_needs ADD COLUMN any_end BIGINT NOT NULL DEFAULT 0;

-- A job does not fire while its queue is paused.
ALTER TABLE cron_jobs ADD COLUMN queue TEXT;
