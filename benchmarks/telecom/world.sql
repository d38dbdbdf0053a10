BEGIN TRANSACTION;
CREATE TABLE bill_items (
    bill_id TEXT NOT NULL REFERENCES bills,
    position INTEGER NOT NULL,
    description TEXT NOT NULL,
    amount REAL NOT NULL,
    date TEXT NOT NULL,
    item_type TEXT NOT NULL,
    PRIMARY KEY (bill_id, position)
) WITHOUT ROWID;
INSERT INTO "bill_items" VALUES('B1513214',0,'Everyday, 555-588-4439',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B1795914',0,'Streamer, 555-425-9463',59.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B2677726',0,'Streamer, 555-740-4632',59.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B2938744',0,'Pocket, 555-317-7193',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B2938744',1,'Pocket, 555-573-5842',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B2938744',2,'Everyday, 555-246-5845',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B3457220',0,'Everyday, 555-316-1387',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B3973111',0,'Pocket, 555-996-4366',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B3973111',1,'Streamer, 555-404-9269',59.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B4033052',0,'Pocket, 555-996-4366',22.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4033052',1,'Streamer, 555-404-9269',59.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4118989',0,'Streamer, 555-740-4632',59.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4256770',0,'Everyday, 555-208-1621',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4347329',0,'Pocket, 555-613-7788',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B4347329',1,'Pocket, 555-879-9330',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B4347329',2,'Everyday, 555-950-1484',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B4895269',0,'Pocket, 555-613-7788',22.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4895269',1,'Pocket, 555-879-9330',22.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B4895269',2,'Everyday, 555-950-1484',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B5281815',0,'Pocket, 555-663-1238',22.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B5496460',0,'Everyday, 555-776-3214',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B5496460',1,'Everyday, 555-552-9754',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B6140314',0,'Streamer, 555-425-9463',59.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B6325585',0,'Everyday, 555-588-4439',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B6573952',0,'Everyday, 555-776-3214',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B6573952',1,'Everyday, 555-552-9754',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B7665845',0,'Everyday, 555-316-1387',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B8263697',0,'Everyday, 555-208-1621',38.0,'2024-12-01','Plan');
INSERT INTO "bill_items" VALUES('B8564991',0,'Pocket, 555-317-7193',22.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B8564991',1,'Pocket, 555-573-5842',22.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B8564991',2,'Everyday, 555-246-5845',38.0,'2025-02-01','Plan');
INSERT INTO "bill_items" VALUES('B9847974',0,'Pocket, 555-663-1238',22.0,'2025-02-01','Plan');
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
INSERT INTO "bills" VALUES('B1513214','C856589','2025-02-01','2025-02-28','2025-02-01',38.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B1795914','C161640','2024-12-01','2024-12-31','2024-12-01',59.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B2677726','C403858','2024-12-01','2024-12-31','2024-12-01',59.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B2938744','C923669','2024-12-01','2024-12-31','2024-12-01',82.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B3457220','C552623','2025-02-01','2025-02-28','2025-02-01',38.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B3973111','C728993','2024-12-01','2024-12-31','2024-12-01',81.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B4033052','C728993','2025-02-01','2025-02-28','2025-02-01',81.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B4118989','C403858','2025-02-01','2025-02-28','2025-02-01',59.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B4256770','C310142','2025-02-01','2025-02-28','2025-02-01',38.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B4347329','C626635','2024-12-01','2024-12-31','2024-12-01',82.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B4895269','C626635','2025-02-01','2025-02-28','2025-02-01',82.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B5281815','C404385','2024-12-01','2024-12-31','2024-12-01',22.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B5496460','C277937','2024-12-01','2024-12-31','2024-12-01',76.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B6140314','C161640','2025-02-01','2025-02-28','2025-02-01',59.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B6325585','C856589','2024-12-01','2024-12-31','2024-12-01',38.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B6573952','C277937','2025-02-01','2025-02-28','2025-02-01',76.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B7665845','C552623','2024-12-01','2024-12-31','2024-12-01',38.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B8263697','C310142','2024-12-01','2024-12-31','2024-12-01',38.0,'2024-12-15','Paid',0);
INSERT INTO "bills" VALUES('B8564991','C923669','2025-02-01','2025-02-28','2025-02-01',82.0,'2025-02-15','Paid',1);
INSERT INTO "bills" VALUES('B9847974','C404385','2025-02-01','2025-02-28','2025-02-01',22.0,'2025-02-15','Paid',1);
CREATE TABLE customer_lines (
    customer_id TEXT NOT NULL REFERENCES customers,
    position INTEGER NOT NULL,
    line_id TEXT NOT NULL REFERENCES lines,
    PRIMARY KEY (customer_id, position)
) WITHOUT ROWID;
INSERT INTO "customer_lines" VALUES('C404385',0,'L117501');
INSERT INTO "customer_lines" VALUES('C403858',0,'L130451');
INSERT INTO "customer_lines" VALUES('C923669',2,'L212963');
INSERT INTO "customer_lines" VALUES('C310142',0,'L236725');
INSERT INTO "customer_lines" VALUES('C923669',1,'L379680');
INSERT INTO "customer_lines" VALUES('C923669',0,'L457456');
INSERT INTO "customer_lines" VALUES('C626635',1,'L560284');
INSERT INTO "customer_lines" VALUES('C552623',0,'L596784');
INSERT INTO "customer_lines" VALUES('C626635',2,'L613480');
INSERT INTO "customer_lines" VALUES('C728993',0,'L643873');
INSERT INTO "customer_lines" VALUES('C277937',1,'L674228');
INSERT INTO "customer_lines" VALUES('C728993',1,'L681331');
INSERT INTO "customer_lines" VALUES('C856589',0,'L783244');
INSERT INTO "customer_lines" VALUES('C626635',0,'L879858');
INSERT INTO "customer_lines" VALUES('C277937',0,'L950540');
INSERT INTO "customer_lines" VALUES('C161640',0,'L972672');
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
INSERT INTO "customers" VALUES('C856589','Dennis Boone','1985-08-23','dennis.boone705@example.com','555-588-4439','Active','2023-06-27 12:00:00',NULL,0.0,'41777 Kramer Court','Lake Seanbury','WV','25119');
INSERT INTO "customers" VALUES('C403858','Rachel Johnson','2004-03-28','rachel.johnson526@example.com','555-740-4632','Active','2020-12-09 12:00:00',NULL,0.0,'806 Tanya Stream','Transtad','AK','99619');
INSERT INTO "customers" VALUES('C626635','Erica Hodges','1985-10-22','erica.hodges112@example.com','555-613-7788','Active','2019-09-27 12:00:00',NULL,0.0,'68124 Julia Stravenue','Romeroborough','LA','70622');
INSERT INTO "customers" VALUES('C728993','Justin Mcpherson','2003-08-29','justin.mcpherson923@example.com','555-996-4366','Active','2022-10-09 12:00:00',NULL,0.0,'690 Sanchez Union','Christopherhaven','NM','87222');
INSERT INTO "customers" VALUES('C404385','Kimberly Meyer','1999-12-07','kimberly.meyer271@example.com','555-663-1238','Active','2023-03-02 12:00:00',NULL,0.0,'7070 Warner Ridges','North Kaylee','MO','65211');
INSERT INTO "customers" VALUES('C552623','Samantha Kelley','2004-04-19','samantha.kelley330@example.com','555-316-1387','Active','2023-12-17 12:00:00',NULL,0.0,'595 Browning Shoals','South Stephanie','MO','64971');
INSERT INTO "customers" VALUES('C161640','Molly Hudson','1979-05-19','molly.hudson228@example.com','555-425-9463','Active','2022-11-14 12:00:00',NULL,0.0,'675 Reed Plain','Lake Gregory','ID','83799');
INSERT INTO "customers" VALUES('C310142','Henry Davis','1975-01-16','henry.davis201@example.com','555-208-1621','Active','2022-11-27 12:00:00',NULL,0.0,'0110 Smith Throughway','West Kelly','OH','43686');
INSERT INTO "customers" VALUES('C277937','Erik Rose','1991-03-24','erik.rose651@example.com','555-776-3214','Active','2022-11-12 12:00:00',NULL,0.0,'447 Crawford Crescent','Hoganview','GA','30223');
INSERT INTO "customers" VALUES('C923669','Jon Cross','1953-07-10','jon.cross531@example.com','555-317-7193','Active','2023-02-25 12:00:00',NULL,0.0,'603 Ray Camp','Lake Lauren','IL','62116');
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
INSERT INTO "devices" VALUES('D696853','phone','Finch 4','232762829599804',1,1,'2024-04-01 12:00:00',NULL);
INSERT INTO "devices" VALUES('D126681','phone','Kestrel Fold','529199866759897',1,1,'2024-04-15 12:00:00',NULL);
INSERT INTO "devices" VALUES('D858790','phone','Heron S','936707393119472',1,1,'2024-03-06 12:00:00',NULL);
INSERT INTO "devices" VALUES('D542611','phone','Kestrel Fold','313750516360522',1,1,'2024-01-22 12:00:00',NULL);
INSERT INTO "devices" VALUES('D623619','phone','Kestrel Fold','763157524845244',0,1,'2024-03-17 12:00:00',NULL);
INSERT INTO "devices" VALUES('D638728','phone','Heron S','497750812957774',1,1,'2024-07-03 12:00:00',NULL);
INSERT INTO "devices" VALUES('D791236','phone','Kestrel Fold','106428403824767',1,1,'2024-02-29 12:00:00',NULL);
INSERT INTO "devices" VALUES('D937223','phone','Kestrel Fold','136542678233921',0,1,'2024-10-12 12:00:00',NULL);
INSERT INTO "devices" VALUES('D788554','phone','Heron S','901181688438371',1,1,'2024-06-06 12:00:00',NULL);
INSERT INTO "devices" VALUES('D853753','phone','Finch 5 Pro','893316733441263',1,1,'2024-04-13 12:00:00',NULL);
INSERT INTO "devices" VALUES('D180159','phone','Heron S','937489837332928',1,1,'2024-02-02 12:00:00',NULL);
INSERT INTO "devices" VALUES('D209496','phone','Kestrel Mini','667572609854242',1,1,'2024-06-04 12:00:00',NULL);
INSERT INTO "devices" VALUES('D741863','phone','Kestrel Mini','416774882037941',1,1,'2024-08-07 12:00:00',NULL);
INSERT INTO "devices" VALUES('D630462','phone','Heron S','481510641013612',1,1,'2024-06-21 12:00:00',NULL);
INSERT INTO "devices" VALUES('D346614','phone','Kestrel Fold','252387539011283',1,1,'2024-09-25 12:00:00',NULL);
INSERT INTO "devices" VALUES('D436305','phone','Finch 4','182409283837446',1,1,'2024-09-03 12:00:00',NULL);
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
INSERT INTO "lines" VALUES('L783244','555-588-4439','Active','P2','D696853',2.0,0.0,1,'2026-05-30',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L130451','555-740-4632','Active','P3','D126681',38.1,0.0,0,'2026-11-13',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L879858','555-613-7788','Active','P1','D858790',2.3,0.0,1,'2026-05-14',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L560284','555-879-9330','Active','P1','D542611',0.7,0.0,1,'2026-06-02',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L613480','555-950-1484','Active','P2','D623619',5.1,0.0,1,'2027-01-15',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L643873','555-996-4366','Active','P1','D638728',1.6,0.0,1,'2026-05-04',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L681331','555-404-9269','Active','P3','D791236',23.4,0.0,0,'2026-06-24',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L117501','555-663-1238','Active','P1','D937223',2.5,0.0,1,'2026-01-26',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L596784','555-316-1387','Active','P2','D788554',3.8,0.0,1,'2025-11-04',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L972672','555-425-9463','Active','P3','D853753',24.9,0.0,0,'2025-05-27',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L236725','555-208-1621','Active','P2','D180159',6.2,0.0,1,'2026-11-30',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L950540','555-776-3214','Active','P2','D209496',4.0,0.0,1,'2025-08-02',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L674228','555-552-9754','Active','P2','D741863',5.3,0.0,0,'2025-12-22',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L457456','555-317-7193','Active','P1','D630462',0.6,0.0,0,'2026-11-26',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L379680','555-573-5842','Active','P1','D346614',2.0,0.0,0,'2026-08-07',NULL,NULL,NULL);
INSERT INTO "lines" VALUES('L212963','555-246-5845','Active','P2','D436305',1.3,0.0,0,'2025-07-28',NULL,NULL,NULL);
CREATE TABLE payment_methods (
    customer_id TEXT NOT NULL REFERENCES customers,
    position INTEGER NOT NULL,
    method_type TEXT NOT NULL,
    account_number_last_4 TEXT NOT NULL,
    expiration_date TEXT NOT NULL,
    PRIMARY KEY (customer_id, position)
) WITHOUT ROWID;
INSERT INTO "payment_methods" VALUES('C161640',0,'Credit Card','6984','10/2028');
INSERT INTO "payment_methods" VALUES('C277937',0,'Credit Card','2179','01/2026');
INSERT INTO "payment_methods" VALUES('C310142',0,'Credit Card','6192','12/2026');
INSERT INTO "payment_methods" VALUES('C403858',0,'Credit Card','7530','04/2027');
INSERT INTO "payment_methods" VALUES('C404385',0,'Credit Card','5643','10/2027');
INSERT INTO "payment_methods" VALUES('C552623',0,'Credit Card','9922','05/2027');
INSERT INTO "payment_methods" VALUES('C626635',0,'Credit Card','2762','07/2027');
INSERT INTO "payment_methods" VALUES('C728993',0,'Credit Card','7506','09/2028');
INSERT INTO "payment_methods" VALUES('C856589',0,'Credit Card','4363','01/2029');
INSERT INTO "payment_methods" VALUES('C923669',0,'Credit Card','3926','01/2027');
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
INSERT INTO "phone" VALUES(1,NULL,NULL,0,'{"2G":"poor","3G":"fair","4G":"good","5G":"excellent"}','connected','5G','good','active',0,0,'4g_5g_preferred',1,0,0,0,0,0,0,NULL,'internet','mms','http://mms.carrier.com/mms/wapenc',NULL,NULL,0,'{"messaging":["sms","storage","phone"],"browser":["storage","network"]}',80);
CREATE TABLE plans (
    plan_id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    data_limit_gb REAL NOT NULL,
    price_per_month REAL NOT NULL,
    data_refueling_price_per_gb REAL NOT NULL
);
INSERT INTO "plans" VALUES('P1','Pocket',4.0,22.0,6.0);
INSERT INTO "plans" VALUES('P2','Everyday',12.0,38.0,3.5);
INSERT INTO "plans" VALUES('P3','Streamer',60.0,59.0,1.25);
CREATE INDEX lines_by_number ON lines (phone_number);
CREATE INDEX lines_by_device ON lines (device_id);
CREATE INDEX customers_by_number ON customers (phone_number);
CREATE INDEX customers_by_birth ON customers (date_of_birth);
CREATE INDEX customers_by_line ON customer_lines (line_id);
CREATE INDEX bills_by_customer ON bills (customer_id, position);
COMMIT;
