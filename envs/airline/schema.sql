-- Fares and payments are whole dollars. Lists keep their order in `position`; searches follow the order of insertion.
CREATE TABLE airports (
    iata TEXT PRIMARY KEY,
    city TEXT NOT NULL
);
CREATE TABLE flights (
    flight_number TEXT PRIMARY KEY,
    origin TEXT NOT NULL,
    destination TEXT NOT NULL,
    departs TEXT NOT NULL, -- HH:MM:SS
    arrives TEXT NOT NULL -- the same, with +1 for the next day
);
CREATE INDEX flights_by_route ON flights (origin, destination);
-- Only a day that is available has seats and fares.
CREATE TABLE flight_days (
    flight_number TEXT NOT NULL REFERENCES flights,
    date TEXT NOT NULL,
    status TEXT NOT NULL,
    basic_economy_seats INTEGER,
    economy_seats INTEGER,
    business_seats INTEGER,
    basic_economy_price INTEGER,
    economy_price INTEGER,
    business_price INTEGER,
    PRIMARY KEY (flight_number, date),
    CHECK (status != 'available' OR economy_seats + economy_price IS NOT NULL)
) WITHOUT ROWID;

CREATE TABLE users (
    user_id TEXT PRIMARY KEY,
    first_name TEXT NOT NULL,
    last_name TEXT NOT NULL,
    email TEXT NOT NULL,
    dob TEXT NOT NULL,
    membership TEXT NOT NULL,
    address1 TEXT NOT NULL,
    address2 TEXT,
    city TEXT NOT NULL,
    country TEXT NOT NULL,
    state TEXT NOT NULL,
    zip TEXT NOT NULL
);
CREATE TABLE payment_methods (
    user_id TEXT NOT NULL REFERENCES users,
    payment_id TEXT NOT NULL,
    source TEXT NOT NULL CHECK (source IN ('credit_card', 'gift_card', 'certificate')),
    brand TEXT,
    last_four TEXT,
    balance_cents INTEGER CHECK ((source = 'credit_card') = (balance_cents IS NULL)),
    PRIMARY KEY (user_id, payment_id)
);
CREATE TABLE saved_passengers (
    user_id TEXT NOT NULL REFERENCES users,
    position INTEGER NOT NULL,
    first_name TEXT NOT NULL,
    last_name TEXT NOT NULL,
    dob TEXT NOT NULL,
    PRIMARY KEY (user_id, position)
) WITHOUT ROWID;

CREATE TABLE reservations (
    reservation_id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users,
    position INTEGER, -- in the user's list of reservations
    origin TEXT NOT NULL,
    destination TEXT NOT NULL,
    flight_type TEXT NOT NULL,
    cabin TEXT NOT NULL CHECK (cabin IN ('basic_economy', 'economy', 'business')),
    created_at TEXT NOT NULL,
    total_baggages INTEGER NOT NULL,
    nonfree_baggages INTEGER NOT NULL,
    insurance TEXT NOT NULL,
    status TEXT
) WITHOUT ROWID;
CREATE INDEX reservations_by_user ON reservations (user_id, position);
-- A leg keeps the route and the price for each passenger that it was booked at.
CREATE TABLE legs (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    position INTEGER NOT NULL,
    flight_number TEXT NOT NULL REFERENCES flights,
    origin TEXT NOT NULL,
    destination TEXT NOT NULL,
    date TEXT NOT NULL,
    price INTEGER NOT NULL,
    PRIMARY KEY (reservation_id, position)
) WITHOUT ROWID;
CREATE TABLE passengers (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    position INTEGER NOT NULL,
    first_name TEXT NOT NULL,
    last_name TEXT NOT NULL,
    dob TEXT NOT NULL,
    PRIMARY KEY (reservation_id, position)
) WITHOUT ROWID;
CREATE TABLE payments (
    reservation_id TEXT NOT NULL REFERENCES reservations,
    position INTEGER NOT NULL,
    payment_id TEXT NOT NULL,
    amount INTEGER NOT NULL, -- negative for a refund
    PRIMARY KEY (reservation_id, position)
) WITHOUT ROWID;
