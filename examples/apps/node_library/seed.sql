CREATE TABLE loans (
    id text PRIMARY KEY,
    item text NOT NULL,
    due date NOT NULL,
    renewals integer NOT NULL DEFAULT 0,
    reserved boolean NOT NULL
);
INSERT INTO loans (id, item, due, reserved) VALUES
    ('LN-2201', 'Middlemarch', current_date + 3, false),
    ('LN-2202', 'Kim', current_date + 3, true);
