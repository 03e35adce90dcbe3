-- Formats 1 and 2. docs/formats.rst explains the columns. logs.py adds three more tables.

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    pending INTEGER NOT NULL
);

CREATE TABLE nodes (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL UNIQUE,
    page INTEGER,
    url TEXT NOT NULL,
    host INTEGER NOT NULL,
    state INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    score REAL NOT NULL,
    depth INTEGER NOT NULL,
    parent INTEGER,
    offers BLOB NOT NULL,
    features BLOB NOT NULL,
    due REAL,
    reason TEXT,
    history BLOB NOT NULL,
    request BLOB
);
CREATE INDEX queue ON nodes (host, priority DESC, score DESC) WHERE state = 0;
CREATE INDEX delayed ON nodes (due) WHERE state = 1;
CREATE INDEX resting ON nodes (due) WHERE state IN (2, 3) AND due IS NOT NULL;
-- What a restart must look at, so that it need not read the whole table.
CREATE INDEX unsettled ON nodes (id) WHERE state IN (5, 6) OR (state <= 1 AND request IS NULL);

CREATE TABLE pages (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL UNIQUE,
    page INTEGER NOT NULL,
    parent INTEGER,
    links BLOB NOT NULL,
    redirected INTEGER NOT NULL,
    relevance REAL NOT NULL,
    items INTEGER NOT NULL,
    reward REAL,
    offers BLOB NOT NULL,
    features BLOB NOT NULL
);

CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
