PRAGMA user_version = 2;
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
INSERT INTO "guides" VALUES('rps','finished',3,1015124755,'re001565f7cd6',CAST('249' AS BLOB));
INSERT INTO "guides" VALUES('rps','stopped',3,1015124755,'r70eb2dcefa58',CAST('249' AS BLOB));
INSERT INTO "guides" VALUES('rps','paused',3,1015124755,NULL,CAST('249' AS BLOB));
CREATE TABLE "requests" (
        prefix TEXT NOT NULL, name TEXT NOT NULL, request TEXT NOT NULL, PRIMARY KEY (prefix, name)
    );
INSERT INTO "requests" VALUES('rps','finished','{"wanted":"play","asked_at":1798320502.081945,"pending_on":null,"run":"re001565f7cd6","guide":[3,1015124755],"rate":"max","paused":false,"skip_to":0}');
INSERT INTO "requests" VALUES('rps','stopped','{"wanted":"stop","asked_at":1798320502.585766,"pending_on":"embedded","run":"r6d114b95cfd7","guide":[3,1015124755],"rate":5.0,"paused":true,"skip_to":0}');
INSERT INTO "requests" VALUES('rps','paused','{"wanted":"play","asked_at":1798320502.6987257,"pending_on":"embedded","run":"rd35bb2db8ff0","guide":[3,1015124755],"rate":5.0,"paused":true,"skip_to":2}');
CREATE VIEW unfinished_runs AS SELECT prefix, name, request AS state FROM requests
        WHERE json_extract(request, '$.wanted') = 'play' AND json_extract(request, '$.run')
        NOT IN (SELECT finished_run FROM guides WHERE finished_run NOTNULL);
COMMIT;
