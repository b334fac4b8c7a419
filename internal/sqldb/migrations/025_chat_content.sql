-- The paths of the images that go with a message. The images themselves are in the workspace.
ALTER TABLE session_inbox ADD COLUMN images_json TEXT;
ALTER TABLE session_messages ADD COLUMN images_json TEXT;

-- The chat messages that hold a task's notices, so that a reply to one leads to the task.
CREATE TABLE task_posts (
    destination TEXT NOT NULL,
    message_id TEXT NOT NULL,
    thread TEXT NOT NULL,
    task_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (destination, message_id)
);
CREATE INDEX task_posts_task ON task_posts (task_id);
CREATE INDEX task_posts_thread ON task_posts (destination, thread, at);
