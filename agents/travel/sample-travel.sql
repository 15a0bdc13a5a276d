-- Sample data. The cities are real. Every airline, hotel, firm, restaurant, sight and price is invented.
CREATE TABLE cities (id INTEGER PRIMARY KEY, name TEXT UNIQUE, country TEXT, latitude REAL, longitude REAL);
INSERT INTO cities (name, country, latitude, longitude) VALUES
  ('Amsterdam', 'NL', 52, 5), ('Atlanta', 'US', 34, -84), ('Berlin', 'DE', 53, 13), ('Chicago', 'US', 42, -88),
  ('Lisbon', 'PT', 39, -9), ('London', 'GB', 52, 0), ('Los Angeles', 'US', 34, -118), ('Madrid', 'ES', 40, -4),
  ('Mexico City', 'MX', 19, -99), ('Nairobi', 'KE', -1, 37), ('New York City', 'US', 41, -74), ('Oslo', 'NO', 60, 11),
  ('Paris', 'FR', 49, 2), ('Rome', 'IT', 42, 13), ('San Francisco', 'US', 38, -122), ('Seattle', 'US', 48, -122),
  ('Singapore', 'SG', 1, 104), ('Sydney', 'AU', -34, 151), ('Tokyo', 'JP', 36, 140), ('Toronto', 'CA', 44, -79);

-- Everything on offer. `stock` is the seats, rooms, cars or covers that there are each day, and `price` is in dollars.
CREATE TABLE offers (
  code TEXT PRIMARY KEY, kind TEXT NOT NULL, city TEXT NOT NULL, destination TEXT NOT NULL DEFAULT '',
  name TEXT NOT NULL, details TEXT NOT NULL, price INTEGER NOT NULL, stock INTEGER NOT NULL
);
CREATE INDEX offers_by_city ON offers (kind, city, destination);
CREATE TABLE bookings (
  id INTEGER PRIMARY KEY, code TEXT NOT NULL REFERENCES offers, first_day TEXT NOT NULL, last_day TEXT NOT NULL,
  time TEXT NOT NULL, quantity INTEGER NOT NULL CHECK (quantity > 0), total INTEGER NOT NULL
);

WITH routes AS (
  SELECT a.id * 20 + b.id AS id, a.name AS city, b.name AS destination,
    1 + CAST((abs(a.latitude - b.latitude)
      + 0.75 * min(abs(a.longitude - b.longitude), 360 - abs(a.longitude - b.longitude))) / 9 AS INTEGER) AS hours
  FROM cities a JOIN cities b ON a.id != b.id
), services (n, airline, departs, stops, rate) AS (
  VALUES (1, 'Kestrel Air', '07:30', 0, 70), (2, 'Bluefinch', '13:10', 1, 48), (3, 'Meridian Wings', '19:45', 0, 62)
)
INSERT INTO offers
SELECT 'F' || id || n, 'flight', city, destination, airline,
  'leaves ' || departs || ', ' || (hours + 2 * stops) || ' h, ' || iif(stops, 'one stop', 'direct'),
  40 + hours * rate, 12
FROM routes, services;

WITH kinds (prefix, kind, n, name, details, price, stock) AS (VALUES
  ('H', 'hotel', 1, 'Lantern Hostel', '2 stars, wifi, shared kitchen', 45, 8),
  ('H', 'hotel', 2, 'Juniper Inn', '3 stars, wifi, breakfast, pets welcome', 110, 6),
  ('H', 'hotel', 3, 'The Copper House', '4 stars, wifi, gym, central', 185, 5),
  ('H', 'hotel', 4, 'Grand Heron', '5 stars, wifi, pool, spa', 340, 3),
  ('C', 'car', 1, 'Pebble Rentals', 'compact, small, 4 seats', 32, 4),
  ('C', 'car', 2, 'Pebble Rentals', 'standard sedan, medium, 5 seats', 48, 3),
  ('C', 'car', 3, 'Longroad Hire', 'full-size SUV, large, 7 seats', 79, 2),
  ('C', 'car', 4, 'Longroad Hire', 'electric, 5 seats', 61, 1),
  ('R', 'restaurant', 1, 'Trattoria Nove', 'Italian, pizza, pasta', 28, 20),
  ('R', 'restaurant', 2, 'Paper Crane', 'Japanese, Asian, sushi, seafood', 55, 12),
  ('R', 'restaurant', 3, 'Casa Milpa', 'Mexican, tacos', 18, 24),
  ('R', 'restaurant', 4, 'Green Tiffin', 'Indian, Asian, vegetarian, vegan', 22, 16),
  ('R', 'restaurant', 5, 'Ember and Oak', 'American, steak, burgers', 46, 20),
  ('S', 'sight', 1, 'Museum of Maps', 'museum, history, indoors', 14, 0),
  ('S', 'sight', 2, 'Willow Gardens', 'park, outdoors, free, good for children', 0, 0),
  ('S', 'sight', 3, 'Old Signal Tower', 'landmark, history, views', 9, 0),
  ('S', 'sight', 4, 'Foundry Gallery', 'art museum, indoors, free', 0, 0)
)
INSERT INTO offers
SELECT prefix || id || n, kind, cities.name, '', kinds.name, details, price * (90 + id * 7 % 30) / 100, stock
FROM cities, kinds;
