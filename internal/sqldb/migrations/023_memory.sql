-- A message with covers_seq stands for all messages up to that number: by its summary, or after /new by nothing.
ALTER TABLE session_messages ADD COLUMN covers_seq BIGINT;
ALTER TABLE session_messages ADD COLUMN summary TEXT;
CREATE INDEX session_messages_covering ON session_messages (session_key, seq) WHERE covers_seq IS NOT NULL;

-- When the conversation last started afresh, the model that a person chose for it, and the project of
-- the coding agent that it is bound to.
ALTER TABLE sessions ADD COLUMN fresh_at BIGINT;
ALTER TABLE sessions ADD COLUMN model TEXT;
ALTER TABLE sessions ADD COLUMN bound_project TEXT;
