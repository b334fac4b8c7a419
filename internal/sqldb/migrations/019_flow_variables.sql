-- A flow's parameters and a step's outputs, with their secrets masked.
ALTER TABLE flow_runs ADD COLUMN params_json TEXT;
ALTER TABLE task_runs ADD COLUMN outputs_json TEXT;
-- For each output that a step is given, the task that set it.
ALTER TABLE task_runs ADD COLUMN inputs_json TEXT;
-- The element of "each" that a step is for, and the names in its "env".
ALTER TABLE flow_steps ADD COLUMN item TEXT;
ALTER TABLE flow_steps ADD COLUMN env_names_json TEXT;
