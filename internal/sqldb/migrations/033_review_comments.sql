-- Comments on the lines of a change, until they are sent to its agent.
CREATE TABLE review_comments (
    comment_id TEXT NOT NULL PRIMARY KEY,
    -- The name of a worktree, or the id of a task that had none.
    work TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    comment_json TEXT NOT NULL
);
CREATE INDEX review_comments_work ON review_comments (work);
