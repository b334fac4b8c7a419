-- The cause behind the words in waiting_for, where errand acts on it. Earlier versions kept only the words.
ALTER TABLE task_runs ADD COLUMN wait_cause TEXT;
UPDATE task_runs SET wait_cause = 'no_node'
WHERE task_id IN (SELECT task_id FROM task_queue) AND waiting_for LIKE 'a node: %';
