CREATE PIPELINE p INTO 'out' WITH (checkpoint = 'state', trigger = 'available_now', format = 'json') AS
FROM stream_files('in/*.json', columns = {id: 'BIGINT'}, max_files_per_batch = 1) LIMIT 5;
