-- Sample data: an invented shop, with invented customers.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, postcode TEXT NOT NULL);
INSERT INTO customers VALUES
  (1, 'Maya Okafor', 'maya@example.com', '10115'),
  (2, 'Tomas Lindgren', 'tomas@example.com', '60614'),
  (3, 'Priya Raman', 'priya@example.com', 'N1 7GU');

CREATE TABLE orders (
  id INTEGER PRIMARY KEY, customer INTEGER NOT NULL REFERENCES customers, item TEXT NOT NULL, cents INTEGER NOT NULL,
  status TEXT NOT NULL CHECK (status IN ('processing', 'shipped', 'delivered', 'cancelled')), tracking TEXT
);
INSERT INTO orders VALUES
  (1001, 1, 'Electric kettle', 3990, 'delivered', 'PX40117'),
  (1002, 1, 'Desk lamp', 2450, 'shipped', 'PX40562'),
  (1003, 1, 'Wool blanket', 6800, 'processing', NULL),
  (1004, 2, 'Headphones', 12900, 'delivered', 'PX39874'),
  (1005, 2, 'Coffee grinder', 5475, 'shipped', 'PX40633'),
  (1006, 3, 'Rain jacket', 8900, 'delivered', 'PX40021');

-- The key is what makes a second refund impossible, whatever a tool or a model does.
CREATE TABLE refunds (order_id INTEGER PRIMARY KEY REFERENCES orders, cents INTEGER NOT NULL, reason TEXT NOT NULL);
