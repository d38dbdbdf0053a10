-- Columns have the names that tools show, and money is in dollars. Lists keep their order in `position`.
CREATE TABLE plans (
    plan_id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    data_limit_gb REAL NOT NULL,
    price_per_month REAL NOT NULL,
    data_refueling_price_per_gb REAL NOT NULL
);
CREATE TABLE devices (
    device_id TEXT PRIMARY KEY,
    device_type TEXT NOT NULL,
    model TEXT NOT NULL,
    imei TEXT,
    is_esim_capable INTEGER NOT NULL,
    activated INTEGER NOT NULL,
    activation_date TEXT,
    last_esim_transfer_date TEXT
);
CREATE TABLE lines (
    line_id TEXT PRIMARY KEY,
    phone_number TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('Active', 'Suspended', 'Pending Activation', 'Closed')),
    plan_id TEXT NOT NULL REFERENCES plans,
    device_id TEXT REFERENCES devices,
    data_used_gb REAL NOT NULL,
    data_refueling_gb REAL NOT NULL,
    roaming_enabled INTEGER NOT NULL,
    contract_end_date TEXT,
    last_plan_change_date TEXT,
    last_sim_replacement_date TEXT,
    suspension_start_date TEXT
);
CREATE INDEX lines_by_number ON lines (phone_number);
CREATE INDEX lines_by_device ON lines (device_id);

CREATE TABLE customers (
    customer_id TEXT PRIMARY KEY,
    full_name TEXT NOT NULL,
    date_of_birth TEXT NOT NULL,
    email TEXT NOT NULL,
    phone_number TEXT NOT NULL,
    account_status TEXT NOT NULL,
    created_at TEXT NOT NULL,
    last_extension_date TEXT,
    goodwill_credit_used_this_year REAL NOT NULL,
    street TEXT NOT NULL,
    city TEXT NOT NULL,
    state TEXT NOT NULL,
    zip_code TEXT NOT NULL
);
CREATE INDEX customers_by_number ON customers (phone_number);
CREATE INDEX customers_by_birth ON customers (date_of_birth);
CREATE TABLE payment_methods (
    customer_id TEXT NOT NULL REFERENCES customers,
    position INTEGER NOT NULL,
    method_type TEXT NOT NULL,
    account_number_last_4 TEXT NOT NULL,
    expiration_date TEXT NOT NULL,
    PRIMARY KEY (customer_id, position)
) WITHOUT ROWID;
CREATE TABLE customer_lines (
    customer_id TEXT NOT NULL REFERENCES customers,
    position INTEGER NOT NULL,
    line_id TEXT NOT NULL REFERENCES lines,
    PRIMARY KEY (customer_id, position)
) WITHOUT ROWID;
CREATE INDEX customers_by_line ON customer_lines (line_id);

CREATE TABLE bills (
    bill_id TEXT PRIMARY KEY,
    customer_id TEXT NOT NULL REFERENCES customers,
    period_start TEXT NOT NULL,
    period_end TEXT NOT NULL,
    issue_date TEXT NOT NULL,
    total_due REAL NOT NULL,
    due_date TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('Draft', 'Issued', 'Awaiting Payment', 'Paid', 'Overdue', 'Disputed')),
    position INTEGER -- in the customer's list of bills
) WITHOUT ROWID;
CREATE INDEX bills_by_customer ON bills (customer_id, position);
CREATE TABLE bill_items (
    bill_id TEXT NOT NULL REFERENCES bills,
    position INTEGER NOT NULL,
    description TEXT NOT NULL,
    amount REAL NOT NULL,
    date TEXT NOT NULL,
    item_type TEXT NOT NULL,
    PRIMARY KEY (bill_id, position)
) WITHOUT ROWID;

-- One row: the phone in the customer's hand. `phone.py` explains its columns.
CREATE TABLE phone (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    owner TEXT,
    phone_number TEXT,
    abroad INTEGER NOT NULL,
    coverage TEXT NOT NULL,
    service TEXT NOT NULL,
    network TEXT NOT NULL,
    signal TEXT NOT NULL,
    sim_status TEXT NOT NULL,
    sim_missing INTEGER NOT NULL,
    airplane_mode INTEGER NOT NULL,
    network_mode TEXT NOT NULL,
    data_enabled INTEGER NOT NULL,
    roaming_enabled INTEGER NOT NULL,
    data_saver INTEGER NOT NULL,
    wifi_enabled INTEGER NOT NULL,
    wifi_connected INTEGER NOT NULL,
    wifi_calling INTEGER NOT NULL,
    mms_over_wifi INTEGER NOT NULL,
    vpn TEXT,
    apn_name TEXT NOT NULL,
    mms_apn TEXT,
    mmsc_url TEXT,
    mms_proxy TEXT,
    mms_port INTEGER,
    reset_at_reboot INTEGER NOT NULL,
    apps TEXT NOT NULL,
    battery INTEGER NOT NULL
);
