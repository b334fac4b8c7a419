-- The task that was made to repeat this one.
ALTER TABLE task_runs ADD COLUMN rerun_as TEXT;

-- What came of each recent request that changed many tasks, so that a repeat of it changes nothing more.
CREATE TABLE request_receipts (
    request_id TEXT NOT NULL PRIMARY KEY,
    digest TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    result_json TEXT NOT NULL
);
CREATE INDEX request_receipts_age ON request_receipts (made_at);

-- How many tasks are no longer active, so that counting them reads none. Triggers follow every change
-- and deletion, even one by hand. There is none for inserts, which it would slow on SQLite: only an
-- import inserts a task that has ended, and it adds to the counts itself.
CREATE TABLE ended_counts (
    status TEXT NOT NULL,
    runtime TEXT NOT NULL,
    -- 1 for the tasks that are no issue even if they failed. See task.Task.IsSettled.
    settled BIGINT NOT NULL,
    tasks BIGINT NOT NULL,
    PRIMARY KEY (status, runtime, settled)
) /*sqlite: WITHOUT ROWID*/;

INSERT INTO ended_counts
    SELECT status, runtime, CASE WHEN dismissed_at IS NULL AND rerun_as IS NULL AND batch_json IS NULL THEN 0 ELSE 1 END, COUNT(*)
    FROM task_runs WHERE status NOT IN ('queued', 'running') GROUP BY 1, 2, 3;

/*sqlite:
CREATE TRIGGER count_changed_task AFTER UPDATE OF status, runtime, dismissed_at, rerun_as ON task_runs
WHEN OLD.status NOT IN ('queued', 'running') OR NEW.status NOT IN ('queued', 'running') BEGIN
    INSERT INTO ended_counts SELECT OLD.status, OLD.runtime,
        CASE WHEN OLD.dismissed_at IS NULL AND OLD.rerun_as IS NULL AND OLD.batch_json IS NULL THEN 0 ELSE 1 END, -1
    WHERE OLD.status NOT IN ('queued', 'running')
    ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + excluded.tasks;
    INSERT INTO ended_counts SELECT NEW.status, NEW.runtime,
        CASE WHEN NEW.dismissed_at IS NULL AND NEW.rerun_as IS NULL AND NEW.batch_json IS NULL THEN 0 ELSE 1 END, 1
    WHERE NEW.status NOT IN ('queued', 'running')
    ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + excluded.tasks;
    DELETE FROM ended_counts WHERE tasks = 0;
END;
CREATE TRIGGER count_deleted_task AFTER DELETE ON task_runs BEGIN
    INSERT INTO ended_counts SELECT OLD.status, OLD.runtime,
        CASE WHEN OLD.dismissed_at IS NULL AND OLD.rerun_as IS NULL AND OLD.batch_json IS NULL THEN 0 ELSE 1 END, -1
    WHERE OLD.status NOT IN ('queued', 'running')
    ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + excluded.tasks;
    DELETE FROM ended_counts WHERE tasks = 0;
END;
*/
/*postgres:
CREATE FUNCTION count_ended_task() RETURNS trigger LANGUAGE plpgsql AS $body$ BEGIN
    INSERT INTO ended_counts SELECT OLD.status, OLD.runtime,
        CASE WHEN OLD.dismissed_at IS NULL AND OLD.rerun_as IS NULL AND OLD.batch_json IS NULL THEN 0 ELSE 1 END, -1
    WHERE OLD.status NOT IN ('queued', 'running')
    ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + excluded.tasks;
    -- After a deletion NEW is null, and this adds nothing.
    INSERT INTO ended_counts SELECT NEW.status, NEW.runtime,
        CASE WHEN NEW.dismissed_at IS NULL AND NEW.rerun_as IS NULL AND NEW.batch_json IS NULL THEN 0 ELSE 1 END, 1
    WHERE NEW.status NOT IN ('queued', 'running')
    ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + excluded.tasks;
    DELETE FROM ended_counts WHERE tasks = 0;
    RETURN NULL;
END $body$;
CREATE TRIGGER count_changed_task AFTER UPDATE OF status, runtime, dismissed_at, rerun_as ON task_runs FOR EACH ROW
    WHEN (OLD.status NOT IN ('queued', 'running') OR NEW.status NOT IN ('queued', 'running'))
    EXECUTE FUNCTION count_ended_task();
CREATE TRIGGER count_deleted_task AFTER DELETE ON task_runs FOR EACH ROW EXECUTE FUNCTION count_ended_task();
*/
