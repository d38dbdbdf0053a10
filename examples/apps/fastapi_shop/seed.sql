CREATE TABLE orders (
    id text PRIMARY KEY,
    email text NOT NULL,
    item text NOT NULL,
    total numeric(8, 2) NOT NULL,
    status text NOT NULL,
    delivered date NOT NULL
);
CREATE TABLE refunds (
    id uuid PRIMARY KEY,
    order_id text NOT NULL REFERENCES orders,
    amount numeric(8, 2) NOT NULL
);
CREATE TABLE ledger (
    id serial PRIMARY KEY,
    refund_id uuid NOT NULL REFERENCES refunds,
    booked timestamptz NOT NULL DEFAULT now()
);
INSERT INTO orders VALUES
    ('ORD-1101', 'ann@example.com', 'lamp', 50.90, 'delivered', current_date - 5),
    ('ORD-1102', 'bob@example.com', 'kettle', 24.00, 'delivered', current_date - 90);
