-- Sample data: an invented airline, with invented passengers. Times are minutes from midnight today, on one clock.
CREATE TABLE flights (
  number TEXT PRIMARY KEY, origin TEXT NOT NULL, destination TEXT NOT NULL,
  departs INTEGER NOT NULL, arrives INTEGER NOT NULL, delay INTEGER NOT NULL, gate TEXT NOT NULL
);
INSERT INTO flights VALUES
  ('SA101', 'Lisbon', 'Dublin', 540, 710, 240, 'A4'),
  ('SA103', 'Lisbon', 'Dublin', 1980, 2150, 0, 'A6'),
  ('SA202', 'Dublin', 'Edinburgh', 810, 880, 0, 'B2'),
  ('SA204', 'Dublin', 'Edinburgh', 1110, 1180, 0, 'B7'),
  ('SA206', 'Dublin', 'Edinburgh', 2250, 2320, 0, 'B2'),
  ('SA310', 'Dublin', 'Lisbon', 600, 770, 0, 'C1'),
  ('SA312', 'Dublin', 'Lisbon', 2040, 2210, 0, 'C3');

-- The delay suffered is kept here too, so that leaving a late flight does not forfeit compensation.
CREATE TABLE bookings (confirmation TEXT PRIMARY KEY, passenger TEXT NOT NULL, delay INTEGER NOT NULL);
INSERT INTO bookings VALUES ('DEMO01', 'Alex Sample', 240), ('DEMO02', 'Robin Example', 0);

CREATE TABLE legs (
  confirmation TEXT NOT NULL REFERENCES bookings, flight TEXT NOT NULL REFERENCES flights, seat TEXT NOT NULL,
  assistance TEXT NOT NULL DEFAULT '', PRIMARY KEY (confirmation, flight), UNIQUE (flight, seat)
);
INSERT INTO legs (confirmation, flight, seat) VALUES
  ('DEMO01', 'SA101', '14C'), ('DEMO01', 'SA202', '9B'), ('DEMO02', 'SA310', '7A');

CREATE TABLE vouchers (id INTEGER PRIMARY KEY, confirmation TEXT NOT NULL REFERENCES bookings, dollars INTEGER NOT NULL);
