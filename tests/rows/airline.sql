INSERT INTO "flight_days" VALUES('AG171','2024-05-20','available',20,16,14,69,172,411);
INSERT INTO "flight_days" VALUES('AG775','2024-05-20','available',17,18,5,60,207,944);
INSERT INTO "flights" VALUES('AG775','SFO','LAX','09:00:00','13:00:00');
INSERT INTO "flights" VALUES('AG171','SFO','LAX','18:00:00','22:00:00');
INSERT INTO "payment_methods" VALUES('dennis_boone_4191','credit_card_8621297','credit_card','mastercard','6332',NULL);
INSERT INTO "payment_methods" VALUES('dennis_boone_4191','certificate_2499523','certificate',NULL,NULL,35000);
INSERT INTO "payment_methods" VALUES('dennis_boone_4191','gift_card_5101947','gift_card',NULL,NULL,47500);
INSERT INTO "users" VALUES('dennis_boone_4191','Dennis','Boone','dennis.boone465@example.com','2002-06-28','regular','41777 Kramer Court','Suite 066','Lake Seanbury','USA','WV','25119');
