ALTER TABLE runs ADD COLUMN project TEXT;

-- A row may name a project that the earlier schema had no place for, so each file is read again.
UPDATE roots SET version = '', seam = '';
