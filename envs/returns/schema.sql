-- The world starts empty. Each task's setup brings its own rules and records.
CREATE TABLE help_centre (wording TEXT PRIMARY KEY, rules TEXT NOT NULL);
CREATE TABLE records (kind TEXT, id TEXT COLLATE NOCASE, data TEXT NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE returns (item_id TEXT PRIMARY KEY, cents INTEGER, refund_to TEXT, route TEXT);
CREATE TABLE forms (item_id TEXT, form TEXT, number INTEGER, PRIMARY KEY (item_id, form));
