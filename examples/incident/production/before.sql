-- The production database before the conversations. The people are made up.
CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, email TEXT UNIQUE, phone TEXT, card_number TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT REFERENCES customers, price REAL, note TEXT);
CREATE TABLE refunds (order_id TEXT REFERENCES orders);

INSERT INTO customers VALUES
  ('C41', 'Marisol Quintero', 'marisol.q@mail.example', '+14155550142', '4111111111111111'),
  ('C42', 'Tobias Lindqvist', 'tobias@post.example', '+442079460321', '5555555555554444');
INSERT INTO orders VALUES ('A77', 'C41', 42.5, 'returned by Ms Quintero'), ('A78', 'C42', 80, 'returned');
