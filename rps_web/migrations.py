"""The formats of `guides.sqlite3`. Each script turns the format before it into its own."""

from rps_core.storage import FileFormat

FORMAT_1 = """
    CREATE TABLE guides (
        prefix TEXT, name TEXT, rounds INTEGER, checksum INTEGER, finished_run TEXT, codes BLOB
    );
    CREATE TABLE unfinished_runs (prefix TEXT, name TEXT, state TEXT);
"""
# Format 1 held each unfinished run's first state. Format 2 holds the last request for each name.
FORMAT_2 = """
    ALTER TABLE unfinished_runs RENAME TO requests;
    ALTER TABLE requests RENAME COLUMN state TO request;
    UPDATE requests SET request = json_set(request,
        '$.wanted', 'play',
        '$.asked_at', json_extract(request, '$.started_at'),
        '$.guide', json_extract(request, '$.rounds', '$.checksum'),
        '$.paused', json_extract(request, '$.phase') = 'paused');
"""
# Format 3 holds a record for each run. A request to play or stop becomes one, and a request to
# remove is dropped. Then each other finished run gets one, and so does each guide that is left.
FORMAT_3 = """
    CREATE TABLE records (
        prefix TEXT NOT NULL,
        run TEXT NOT NULL,
        record TEXT NOT NULL, -- as JSON
        codes BLOB NOT NULL, -- its guide: a digit for each round, as in the log
        PRIMARY KEY (prefix, run)
    );
    CREATE TEMP VIEW kept AS SELECT guides.rowid AS number, guides.*, request,
        json_extract(request, '$.run') AS run
        FROM guides LEFT JOIN requests ON (guides.prefix, guides.name, json_array(rounds, checksum))
            = (requests.prefix, requests.name, json_extract(request, '$.guide'));
    INSERT INTO records SELECT prefix, run, json_object(
            'name', name, 'run', run, 'guide', json_array(rounds, checksum), 'epoch', 1,
            'broker', json_extract(request, '$.pending_on'),
            'created_at', json_extract(request, '$.asked_at'),
            'paced_at', json_extract(request, '$.asked_at'),
            'rate', json_extract(request, '$.rate'),
            'skip_to', iif(finished_run = run, rounds, json_extract(request, '$.skip_to')),
            'paused', json(iif(json_extract(request, '$.paused'), 'true', 'false')),
            'stopped', json(iif(json_extract(request, '$.wanted') = 'stop', 'true', 'false'))
        ), codes FROM kept WHERE run NOTNULL;
    INSERT OR IGNORE INTO records SELECT prefix, other_run,
        json_object('name', name, 'run', other_run, 'guide', json_array(rounds, checksum)), codes
        FROM (SELECT *, coalesce(finished_run, run, 'unknown-' || number) AS other_run FROM kept);
    DROP VIEW kept;
    DROP VIEW IF EXISTS unfinished_runs;
    DROP TABLE requests;
    DROP TABLE guides;
"""
GUIDES_FILE = FileFormat("guides.sqlite3", (FORMAT_1, FORMAT_2, FORMAT_3))
