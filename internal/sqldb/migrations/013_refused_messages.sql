-- Why a message that belongs to no task, such as an agent's reply, has not arrived.
ALTER TABLE task_outbox ADD COLUMN error TEXT;
CREATE INDEX task_outbox_failing ON task_outbox (destination) WHERE error IS NOT NULL;
