-- The browsers that are signed in to the Control UI. An id is a hash, from which no key or cookie can be made.
CREATE TABLE sign_ins (
    sign_in_id TEXT NOT NULL PRIMARY KEY,
    token_id TEXT NOT NULL,
    address TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
