PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE guides (
        prefix TEXT NOT NULL,
        name TEXT NOT NULL,
        rounds INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        finished_run TEXT, -- the last run of this guide that is known to have finished
        codes BLOB NOT NULL, -- a digit for each round, as in the log
        PRIMARY KEY (prefix, name, rounds, checksum)
    );
INSERT INTO "guides" VALUES('rps','finished',3,1015124755,'rce657d911381',CAST('249' AS BLOB));
INSERT INTO "guides" VALUES('rps','stopped',3,1015124755,'r832750744b02',CAST('249' AS BLOB));
INSERT INTO "guides" VALUES('rps','paused',3,1015124755,NULL,CAST('249' AS BLOB));
CREATE TABLE unfinished_runs (
        prefix TEXT NOT NULL,
        name TEXT NOT NULL,
        state TEXT NOT NULL, -- the run's first `state` message, as JSON
        PRIMARY KEY (prefix, name)
    );
INSERT INTO "unfinished_runs" VALUES('rps','paused','{"seal":2120361401,"run":"raf1b8da6b6ff","phase":"paused","rounds":3,"checksum":1015124755,"sent":0,"scored":0,"rate":5.0,"skip_to":0,"elapsed":0.0,"loop":false,"waiting_for":[],"reason":null,"producer":"r2862e8329da5","started_at":1798217229.2744105,"sent_at":1798217229.2744021,"control":null,"totals":null}');
COMMIT;
