-- Flink and Alluvium both run this. Each query is ordered, and its first column `q` names it.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = 'file:@WAREHOUSE@');
USE CATALOG lake;
CREATE DATABASE test;
USE test;
SET 'table.local-time-zone' = 'Asia/Shanghai';

CREATE TABLE if not exists lake.test.users (
  `id` bigint, `name` String, `age` Int, `dt` string,
  PRIMARY KEY (id, dt) NOT ENFORCED
) PARTITIONED BY (dt) with ('bucket' = '2', 'file.format' = 'avro', 'sink.parallelism' = '2');
insert into lake.test.users values (1, 'zhangsan', 18, '2023-01-01');
insert into lake.test.users
  select id, name, age, date_format(TIMESTAMP '2024-02-29 23:30:00', 'yyyyMMdd') from lake.test.users;
SELECT 'files' AS q, bucket, level, record_count, min_sequence_number FROM lake.test.`users$files`
  ORDER BY `partition`;
SELECT 'hint' AS q, * FROM lake.test.users /*+ OPTIONS('scan.snapshot-id' = '1') */;
INSERT INTO users VALUES (1, 'lisi', 19, '2023-01-01'), (2, 'it''s', CAST(NULL AS INT), '2023-01-01');
UPDATE users SET age = age + 1, name = upper(name) WHERE dt = '2023-01-01';
CALL sys.create_tag(`table` => 'test.users', tag => 'before');
DELETE FROM users WHERE age = 18;
SELECT 'changed' AS q, * FROM users ORDER BY dt, id;
SELECT 'tag' AS q, * FROM users /*+ OPTIONS('scan.tag-name' = 'before') */ ORDER BY dt, id;
CALL sys.rollback_to(`table` => 'test.users', tag => 'before');
ALTER TABLE users ADD city STRING AFTER name;
ALTER TABLE users RENAME age TO years_old;
ALTER TABLE users MODIFY years_old BIGINT;
INSERT INTO users (id, city, dt) VALUES (3, 'Zürich', '2023-01-02');
CALL sys.compact(`table` => 'test.users');
SELECT 'altered' AS q, * FROM users ORDER BY years_old, dt, id;

CREATE TEMPORARY TABLE numbers (n INT) WITH (
  'connector' = 'datagen', 'number-of-rows' = '500',
  'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '500');
CREATE TABLE totals (k INT PRIMARY KEY NOT ENFORCED, total DECIMAL(10, 2), top INT) WITH (
  'merge-engine' = 'aggregation', 'fields.total.aggregate-function' = 'sum',
  'fields.top.aggregate-function' = 'max');
INSERT INTO totals SELECT MOD(n, 3), CAST(n * 0.125 AS DECIMAL(10, 2)), n FROM numbers;
SELECT 'totals' AS q, * FROM totals ORDER BY k;

CREATE TABLE wide (k INT, a STRING, b DOUBLE, PRIMARY KEY (k) NOT ENFORCED) WITH (
  'bucket' = '1', 'merge-engine' = 'partial-update', 'partial-update.remove-record-on-delete' = 'true');
INSERT INTO wide (k, a) VALUES (1, 'one'), (2, 'two');
INSERT INTO wide (k, b) VALUES (1, 1.5), (3, 1e300);
SELECT 'wide' AS q, * FROM wide WHERE b > 0.5 OR b IS NULL ORDER BY k;

CREATE TABLE events (n INT, tags ARRAY<STRING>, place ROW<city STRING, zip INT>, part STRING)
  PARTITIONED BY (part);
INSERT INTO events SELECT n, ARRAY['x', CAST(n AS STRING)], CAST(ROW('Oslo', n) AS ROW<city STRING, zip INT>),
  IF(n <= 100, 'a', IF(n <= 200, 'b', 'c')) FROM numbers;
INSERT OVERWRITE events PARTITION (part = 'a') SELECT n, tags, place FROM events WHERE n > 495;
ALTER TABLE events DROP PARTITION (part = 'b');
SELECT 'events' AS q, part, count(*) AS c, sum(e.place.zip) AS s, max(tags[2]) AS m FROM events e
  GROUP BY part ORDER BY part;
CREATE TABLE copied AS SELECT n, part FROM events WHERE n > 497;
SELECT 'join' AS q, c.n, c.part, t.top FROM copied c LEFT JOIN totals t ON t.k = c.n - 497 ORDER BY 2, 3;
TRUNCATE TABLE copied;
SELECT 'truncated' AS q, count(*) AS c FROM copied;

SELECT 'functions' AS q, FROM_UNIXTIME(86400) AS a, UNIX_TIMESTAMP('1970-01-02 08:00:00') AS b,
  DATE_FORMAT(TO_TIMESTAMP_LTZ(1500, 3), 'yyyy/MM/dd HH:mm:ss.SSS') AS c,
  CAST(TO_DATE('29.02.2024', 'dd.MM.yyyy') AS STRING) AS d, DAYOFWEEK(DATE '2024-02-29') AS e,
  SPLIT_INDEX('a,b,c', ',', 1) AS f, 7 / 2 AS g, REGEXP_REPLACE('a-a', '(a)', 'b') AS h,
  CONCAT('a', CAST(NULL AS STRING)) AS i, CONCAT('a', 'b') AS j, GREATEST(1, CAST(NULL AS INT)) AS k,
  LEAST(2, 1) AS l, LOG(10) > 2 AS m;
