-- SQLite keeps a journal for each statement that both fires a trigger and may abort, and in a large change
-- each of those costs more than the last. An upsert may always abort, so this trigger has none. See Tx.Update.
/*sqlite:
DROP TRIGGER count_changed_task;
CREATE TRIGGER count_changed_task AFTER UPDATE OF status, runtime, dismissed_at, rerun_as ON task_runs
WHEN OLD.status NOT IN ('queued', 'running') OR NEW.status NOT IN ('queued', 'running') BEGIN
    UPDATE ended_counts SET tasks = tasks - 1 WHERE status = OLD.status AND runtime = OLD.runtime
        AND settled = (OLD.dismissed_at IS NOT NULL OR OLD.rerun_as IS NOT NULL OR OLD.batch_json IS NOT NULL);
    UPDATE ended_counts SET tasks = tasks + 1 WHERE status = NEW.status AND runtime = NEW.runtime
        AND settled = (NEW.dismissed_at IS NOT NULL OR NEW.rerun_as IS NOT NULL OR NEW.batch_json IS NOT NULL);
    INSERT INTO ended_counts SELECT NEW.status, NEW.runtime,
        NEW.dismissed_at IS NOT NULL OR NEW.rerun_as IS NOT NULL OR NEW.batch_json IS NOT NULL, 1
    WHERE NEW.status NOT IN ('queued', 'running') AND NOT EXISTS (
        SELECT 1 FROM ended_counts WHERE status = NEW.status AND runtime = NEW.runtime
        AND settled = (NEW.dismissed_at IS NOT NULL OR NEW.rerun_as IS NOT NULL OR NEW.batch_json IS NOT NULL));
    DELETE FROM ended_counts WHERE tasks = 0;
END;
*/
/*postgres: SELECT 1;*/
