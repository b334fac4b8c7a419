ALTER TABLE task_runs ADD COLUMN worktree_json TEXT;
ALTER TABLE task_runs ADD COLUMN changes_json TEXT;
ALTER TABLE task_runs ADD COLUMN check_json TEXT;

-- A task's own git checkout. The row outlives its tasks, for as long as there is work to give back.
CREATE TABLE worktrees (
    name TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,
    node TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- When upkeep is next to look at it.
    due_at BIGINT,
    record_json TEXT
);
CREATE INDEX worktrees_due ON worktrees (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX worktrees_state ON worktrees (state);

CREATE TABLE worktree_tasks (
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    name TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    -- What the task is to land, if it is a landing.
    landing_json TEXT
);
CREATE INDEX worktree_tasks_name ON worktree_tasks (name);

-- What an active task must have to itself: a checkout, or the branch that it lands on.
CREATE TABLE checkout_turns (
    task_id TEXT NOT NULL,
    resource TEXT NOT NULL,
    -- The node that the task has its turn on, or NULL until then.
    held_on TEXT,
    PRIMARY KEY (task_id, resource)
);
CREATE INDEX checkout_turns_held ON checkout_turns (resource) WHERE held_on IS NOT NULL;
