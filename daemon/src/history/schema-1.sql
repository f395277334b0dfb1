CREATE TABLE roots (
    id             INTEGER PRIMARY KEY,
    path           TEXT    NOT NULL UNIQUE,
    version        TEXT    NOT NULL DEFAULT '',
    bytes          INTEGER NOT NULL DEFAULT 0,
    seam           TEXT    NOT NULL DEFAULT '',
    lines          INTEGER NOT NULL DEFAULT 0,
    runs           INTEGER NOT NULL DEFAULT 0,
    bad_lines      INTEGER NOT NULL DEFAULT 0,
    first_bad_line INTEGER
) STRICT;

-- `position` is the row's offset in index.jsonl, so a scan of one root keeps the file's order.
CREATE TABLE runs (
    root              INTEGER NOT NULL REFERENCES roots ON DELETE CASCADE,
    position          INTEGER NOT NULL,
    scenario          TEXT    NOT NULL,
    model_source      TEXT    NOT NULL,
    tier              TEXT    NOT NULL,
    skill_hash        TEXT,
    label             TEXT,
    critique_role     TEXT,
    ts                TEXT    NOT NULL,
    pass              INTEGER NOT NULL,
    mishap            TEXT,
    cost_usd          REAL,
    duration_ms       REAL,
    tokens            REAL,
    turns             REAL,
    cache_read_tokens REAL,
    model_cost_usd    REAL,
    run_id            TEXT    NOT NULL,
    out_dir           TEXT    NOT NULL,
    baseline          TEXT    NOT NULL,
    branch            TEXT,
    command           TEXT    NOT NULL,
    result            TEXT    NOT NULL,
    turn              INTEGER,
    PRIMARY KEY (root, position)
) STRICT, WITHOUT ROWID;
