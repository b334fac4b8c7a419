-- A queue's name is compared with task_queue.queue, whose indexes serve that only in their own collation.
/*postgres: ALTER TABLE queues ALTER COLUMN name TYPE TEXT COLLATE "default";*/
/*sqlite: SELECT 1;*/
