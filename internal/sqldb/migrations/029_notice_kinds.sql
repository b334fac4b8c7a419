-- What a notice stands for, if it is not errand's own remark, and the files that an agent sent with it.
ALTER TABLE session_messages ADD COLUMN notice_kind TEXT;
ALTER TABLE session_messages ADD COLUMN files_json TEXT;
