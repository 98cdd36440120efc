-- An invented outdoor shop. Build it with: sqlite3 shop.sqlite < shop.sql

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    category TEXT NOT NULL,
    price REAL NOT NULL,
    stock INTEGER NOT NULL,
    description TEXT NOT NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    product_id INTEGER NOT NULL REFERENCES products (id),
    quantity INTEGER NOT NULL,
    ordered_on DATE NOT NULL,
    shipped_on DATE
);

CREATE VIEW open_orders AS
SELECT orders.id, products.name, orders.quantity, orders.ordered_on
FROM orders JOIN products ON products.id = orders.product_id
WHERE orders.shipped_on IS NULL;

INSERT INTO products VALUES
    (1, 'Camp Kettle', 'cooking', 24.5, 40, 'A one-litre steel kettle with a folding handle.'),
    (2, 'Camp Stove', 'cooking', 59.0, 12, 'A light gas stove that boils a litre in four minutes.'),
    (3, 'Enamel Mug', 'cooking', 8.9, 120, 'A blue mug for tea or coffee that can stand on the stove.'),
    (4, 'Ridge Tent', 'shelter', 349.0, 5, 'A waterproof tent for two, for all four seasons.'),
    (5, 'Down Sleeping Bag', 'shelter', 189.0, 9, 'A warm, light bag for nights down to minus five.'),
    (6, 'Foam Mat', 'shelter', 19.9, 60, 'A folding mat that keeps out the cold of the ground.'),
    (7, 'Rain Jacket', 'clothing', 129.0, 18, 'A waterproof, breathable jacket with a hood.'),
    (8, 'Wool Socks', 'clothing', 14.0, 200, 'Warm merino socks for long walks.'),
    (9, 'Trail Boots', 'clothing', 159.0, 0, 'Waterproof leather boots with a stiff sole.'),
    (10, 'Head Lamp', 'tools', 32.0, 35, 'A rechargeable lamp with a red light for the night.'),
    (11, 'Pocket Compass', 'tools', 17.5, 48, 'A compass with a ruler and a magnifying lens.'),
    (12, 'Trail Map Case', 'tools', 6.5, 75, 'A clear case that keeps a paper map dry.');

INSERT INTO orders VALUES
    (1, 4, 1, '2026-09-02', '2026-09-03'),
    (2, 8, 6, '2026-09-14', '2026-09-15'),
    (3, 3, 4, '2026-10-01', '2026-10-02'),
    (4, 7, 1, '2026-10-19', '2026-10-21'),
    (5, 8, 3, '2026-11-05', '2026-11-06'),
    (6, 10, 2, '2026-11-23', '2026-11-24'),
    (7, 9, 1, '2026-12-08', NULL),
    (8, 1, 2, '2026-12-17', NULL);
