PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE records (
        prefix TEXT NOT NULL,
        run TEXT NOT NULL,
        record TEXT NOT NULL, -- as JSON
        codes BLOB NOT NULL, -- its guide: a digit for each round, as in the log
        PRIMARY KEY (prefix, run)
    );
INSERT INTO "records" VALUES('rps','ra843553ed7d0','{"name":"finished","run":"ra843553ed7d0","guide":[3,1015124755],"rate":"max","created_at":1798733565.2032318,"stopped":false,"background":false}',X'323439');
INSERT INTO "records" VALUES('rps','r9cc1dba0c0fb','{"name":"stopped","run":"r9cc1dba0c0fb","guide":[3,1015124755],"rate":"max","created_at":1798733565.2696266,"stopped":false,"background":false}',X'323439');
INSERT INTO "records" VALUES('rps','r72518a237d17','{"name":"stopped","run":"r72518a237d17","guide":[3,1015124755],"rate":5.0,"created_at":1798733565.3231308,"stopped":true,"background":false}',X'323439');
INSERT INTO "records" VALUES('rps','ra65d3614d0b1','{"name":"paused","run":"ra65d3614d0b1","guide":[3,1015124755],"rate":5.0,"created_at":1798733565.3634338,"stopped":false,"background":false}',X'323439');
COMMIT;
