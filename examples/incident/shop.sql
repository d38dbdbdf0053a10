CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, email TEXT UNIQUE, phone TEXT, card_number TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT REFERENCES customers, price REAL, note TEXT);
CREATE TABLE refunds (order_id TEXT REFERENCES orders);

INSERT INTO customers VALUES ('C1', 'Test Customer', 'test@example.com', NULL, NULL);
INSERT INTO orders VALUES ('A1', 'C1', 10, 'returned');
