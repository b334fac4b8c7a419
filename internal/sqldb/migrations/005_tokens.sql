-- A token is random and long, so a plain SHA-256 of it cannot be turned back.
CREATE TABLE api_tokens (
    token_id TEXT NOT NULL PRIMARY KEY,
    name TEXT,
    scopes_json TEXT,
    sha256 TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);
