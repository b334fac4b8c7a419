ALTER TABLE task_runs ADD COLUMN node TEXT;
ALTER TABLE task_runs ADD COLUMN placement TEXT;
-- The latest attempt that a node of a fleet was cleared to launch. Any later one is
-- known not to have begun, and can go to another node.
ALTER TABLE task_runs ADD COLUMN launched BIGINT;
-- The label that a node needs to take the task, or '' for none.
ALTER TABLE task_queue ADD COLUMN place TEXT NOT NULL DEFAULT '';

CREATE TABLE nodes (
    name TEXT /*postgres: COLLATE "C"*/ NOT NULL PRIMARY KEY,
    -- The public key tells one state root from another, and the process one gateway
    -- from the next.
    public_key TEXT NOT NULL,
    process TEXT NOT NULL,
    labels_json TEXT,
    max_running BIGINT NOT NULL,
    version TEXT,
    draining BIGINT NOT NULL,
    -- 'away' or 'lost', once another node has acted on its silence.
    verdict TEXT,
    lease_ms BIGINT NOT NULL,
    grace_ms BIGINT NOT NULL,
    -- By the database's clock: its last renewal, and the first since its lease last ran out.
    seen_at BIGINT NOT NULL,
    up_since BIGINT NOT NULL
);

-- The places that each node takes work for. One that drains or is away has no rows.
CREATE TABLE node_places (
    node TEXT NOT NULL,
    place TEXT NOT NULL,
    PRIMARY KEY (node, place)
);

-- What only one node may do at a time. It is that node's while its lease lasts.
CREATE TABLE node_duties (
    duty TEXT NOT NULL PRIMARY KEY,
    node TEXT NOT NULL
);

-- Attempts that were given up with their node, which must stop them if it returns.
CREATE TABLE node_strays (
    node TEXT NOT NULL,
    task_id TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    PRIMARY KEY (node, task_id, attempt)
);

-- The keys that parcels are sealed with, each encrypted for each node's public key.
CREATE TABLE node_keys (
    reader TEXT NOT NULL,
    key_id TEXT NOT NULL,
    sealed /*sqlite: BLOB*/ /*postgres: BYTEA*/ NOT NULL,
    PRIMARY KEY (reader, key_id)
);

-- Secrets on their way between nodes. The owner is a task, a job or the fleet.
CREATE TABLE parcels (
    owner_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    kind TEXT NOT NULL,
    key_id TEXT NOT NULL,
    sealed /*sqlite: BLOB*/ /*postgres: BYTEA*/ NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (owner_id, kind)
);

-- Pieces of logs, by their place in the whole stream. They may overlap.
CREATE TABLE log_copies (
    task_id TEXT /*postgres: COLLATE "C"*/ NOT NULL,
    attempt BIGINT NOT NULL,
    stream TEXT NOT NULL,
    end_offset BIGINT NOT NULL,
    -- 1 if a secret in it was overwritten.
    blanked BIGINT NOT NULL,
    data /*sqlite: BLOB*/ /*postgres: BYTEA*/ NOT NULL,
    PRIMARY KEY (task_id, attempt, stream, end_offset)
);

-- Generated and attached files, by their path on the node that made them.
CREATE TABLE file_copies (
    path TEXT NOT NULL,
    part BIGINT NOT NULL,
    sha256 TEXT NOT NULL,
    at BIGINT NOT NULL,
    data /*sqlite: BLOB*/ /*postgres: BYTEA*/ NOT NULL,
    PRIMARY KEY (path, part)
);

-- Most tasks are their own run, and are found by their id. Each index on random ids costs
-- every commit a page for each task.
DROP INDEX task_runs_run;
CREATE INDEX task_runs_run ON task_runs (run_id) WHERE run_id <> task_id;
