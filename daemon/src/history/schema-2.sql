-- Saves `stats` a second scan of all runs.
CREATE INDEX rollups ON runs (root, critique_role, position) WHERE critique_role = 'rollup';
