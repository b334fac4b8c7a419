-- The model that wrote a message, and what its provider needs back with it in later requests.
ALTER TABLE session_messages ADD COLUMN model TEXT;
ALTER TABLE session_messages ADD COLUMN reasoning_json TEXT;
