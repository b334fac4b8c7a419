-- The deliveries that a job's webhook has taken. They outlast their tasks, so that a repeat starts nothing.
CREATE TABLE cron_deliveries (
    job_id TEXT NOT NULL,
    -- The SHA-256 of the sender's id for it.
    delivery_key TEXT NOT NULL,
    task_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    keep_until BIGINT NOT NULL,
    PRIMARY KEY (job_id, delivery_key)
);
CREATE INDEX cron_deliveries_recent ON cron_deliveries (job_id, at);
CREATE INDEX cron_deliveries_expiry ON cron_deliveries (keep_until);

-- The boot of each machine in which a gateway last started. The node is empty outside a fleet.
CREATE TABLE cron_boots (
    node TEXT NOT NULL PRIMARY KEY,
    boot_id TEXT NOT NULL
);
