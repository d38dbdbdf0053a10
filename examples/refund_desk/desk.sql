CREATE TABLE customers (id TEXT PRIMARY KEY, email TEXT, zip TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT REFERENCES customers, item TEXT, price REAL, status TEXT);
CREATE TABLE refunds (id INTEGER PRIMARY KEY AUTOINCREMENT, order_id TEXT REFERENCES orders, amount REAL);
CREATE TABLE receipts (order_id TEXT);

INSERT INTO customers VALUES ('C1', 'ada@example.com', '02139'), ('C2', 'ben@example.com', '94110');
INSERT INTO orders VALUES ('A1001', 'C1', 'kettle', 42.5, 'returned'), ('A2002', 'C2', 'lamp', 80, 'returned');
