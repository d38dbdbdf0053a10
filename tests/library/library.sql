CREATE TABLE cards (number TEXT PRIMARY KEY, holder TEXT NOT NULL);
CREATE TABLE loans (id TEXT PRIMARY KEY, card TEXT REFERENCES cards, title TEXT, weeks INTEGER, renewals INTEGER);
INSERT INTO cards VALUES ('40112', 'Ada'), ('50223', 'Ben');
INSERT INTO loans VALUES ('L7', '40112', 'Atlas', 3, 0), ('L8', '40112', 'Poems', 3, 2), ('L9', '50223', 'Maps', 3, 0);
