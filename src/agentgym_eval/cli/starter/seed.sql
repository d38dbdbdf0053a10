CREATE TABLE loans (id TEXT PRIMARY KEY, card TEXT, title TEXT, due TEXT, renewals INTEGER);
INSERT INTO loans VALUES ('L7', '40112', 'Atlas', '2027-02-28', 0), ('L8', '40112', 'Poems', '2027-03-02', 2);
