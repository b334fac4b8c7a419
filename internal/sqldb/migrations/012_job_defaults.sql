-- Every job used to be stored with "pauseAfter":10, the last of its settings, unless it set another.
-- Commands and flows have a new default, which an absent value stands for. Imported jobs keep OpenClaw's.
UPDATE cron_jobs SET spec_json = replace(spec_json, ',"pauseAfter":10}', '}')
WHERE (spec_json LIKE '%"payload":{"kind":"command"%' OR spec_json LIKE '%"payload":{"kind":"flow"%')
    AND job_id NOT IN (SELECT id FROM imports WHERE kind = 'job');

-- OpenClaw's limit on a command was errand's default too, and so was not stored.
UPDATE cron_jobs SET spec_json = replace(spec_json, '"payload":{"kind":"command"', '"payload":{"kind":"command","timeoutSeconds":600')
WHERE spec_json NOT LIKE '%"timeoutSeconds":%'
    AND job_id IN (SELECT id FROM imports WHERE kind = 'job');
