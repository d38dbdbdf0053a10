-- Money is in cents. Lists keep their order in `position`; searches follow the order of insertion.
CREATE TABLE products (
    product_id TEXT PRIMARY KEY,
    name TEXT NOT NULL
);
CREATE TABLE variants (
    item_id TEXT PRIMARY KEY,
    product_id TEXT NOT NULL REFERENCES products,
    options TEXT NOT NULL, -- a JSON object, as each product has its own
    available INTEGER NOT NULL,
    price_cents INTEGER NOT NULL
);
CREATE INDEX variants_by_product ON variants (product_id);

CREATE TABLE users (
    user_id TEXT PRIMARY KEY,
    first_name TEXT NOT NULL,
    last_name TEXT NOT NULL,
    email TEXT NOT NULL,
    address1 TEXT NOT NULL,
    address2 TEXT NOT NULL,
    city TEXT NOT NULL,
    country TEXT NOT NULL,
    state TEXT NOT NULL,
    zip TEXT NOT NULL
);
CREATE INDEX users_by_email ON users (email COLLATE NOCASE);
CREATE INDEX users_by_zip ON users (zip, last_name COLLATE NOCASE);
CREATE TABLE payment_methods (
    user_id TEXT NOT NULL REFERENCES users,
    payment_method_id TEXT NOT NULL,
    source TEXT NOT NULL CHECK (source IN ('credit_card', 'gift_card', 'paypal')),
    brand TEXT,
    last_four TEXT,
    balance_cents INTEGER CHECK ((source = 'gift_card') = (balance_cents IS NOT NULL)),
    PRIMARY KEY (user_id, payment_method_id)
);

CREATE TABLE orders (
    order_id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users,
    position INTEGER, -- in the user's list of orders
    address1 TEXT NOT NULL,
    address2 TEXT NOT NULL,
    city TEXT NOT NULL,
    country TEXT NOT NULL,
    state TEXT NOT NULL,
    zip TEXT NOT NULL,
    status TEXT NOT NULL,
    cancel_reason TEXT,
    exchange_payment_method_id TEXT,
    exchange_difference_cents INTEGER,
    return_payment_method_id TEXT
);
CREATE INDEX orders_by_user ON orders (user_id, position);
-- A line keeps the name, price and options that the item had when it was ordered.
CREATE TABLE order_items (
    order_id TEXT NOT NULL REFERENCES orders,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    product_id TEXT NOT NULL REFERENCES products,
    item_id TEXT NOT NULL REFERENCES variants,
    price_cents INTEGER NOT NULL,
    options TEXT NOT NULL,
    PRIMARY KEY (order_id, position)
) WITHOUT ROWID;
CREATE TABLE fulfillments (
    order_id TEXT NOT NULL REFERENCES orders,
    position INTEGER NOT NULL,
    tracking_ids TEXT NOT NULL, -- JSON lists, as the carrier reported them
    item_ids TEXT NOT NULL,
    PRIMARY KEY (order_id, position)
) WITHOUT ROWID;
CREATE TABLE payments (
    order_id TEXT NOT NULL REFERENCES orders,
    position INTEGER NOT NULL,
    transaction_type TEXT NOT NULL CHECK (transaction_type IN ('payment', 'refund')),
    amount_cents INTEGER NOT NULL,
    payment_method_id TEXT NOT NULL,
    PRIMARY KEY (order_id, position)
) WITHOUT ROWID;
CREATE TABLE requested_items (
    order_id TEXT NOT NULL REFERENCES orders,
    list TEXT NOT NULL CHECK (list IN ('return_items', 'exchange_items', 'exchange_new_items')),
    position INTEGER NOT NULL,
    item_id TEXT NOT NULL REFERENCES variants,
    PRIMARY KEY (order_id, list, position)
) WITHOUT ROWID;
