-- The reply to a command, which is given again if the command's message is.
ALTER TABLE heard ADD COLUMN reply_json TEXT;

-- A message that covers several tasks has a row for each of them, all with one shared_id.
ALTER TABLE task_outbox ADD COLUMN shared_id TEXT;
CREATE INDEX task_outbox_shared ON task_outbox (shared_id) WHERE shared_id IS NOT NULL;

-- Why nothing is sent to the destination for now.
ALTER TABLE outbox_holds ADD COLUMN error TEXT;
