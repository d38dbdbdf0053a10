CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, status TEXT, state TEXT, settled TEXT);
