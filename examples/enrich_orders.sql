-- Adds each customer's name and tier to a stream of orders. Run it in a folder with shop.db and incoming/.
ATTACH 'shop.db' AS shop (TYPE lookup);

CREATE VIEW orders AS
FROM stream_files('incoming/*.json', columns = {id: 'BIGINT', customer_id: 'BIGINT', amount: 'DOUBLE'},
                  max_files_per_batch = 1);

CREATE PIPELINE enrich INTO 'out/enriched'
WITH (format = 'parquet', checkpoint = 'state/enrich', trigger = 'available_now') AS
SELECT o.*, c.name, c.tier
FROM orders o LEFT JOIN shop.customers c ON c.id = o.customer_id;
