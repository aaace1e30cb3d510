-- Runs until it is ended: B-trees, sorting, strings and arithmetic.
CREATE TABLE t(a INTEGER PRIMARY KEY, b TEXT, c REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO t SELECT i, printf('%x-%d', i * 7919 % 65536, i), i * 0.37 FROM n;
CREATE INDEX by_b ON t(b);
WITH RECURSIVE forever(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM forever)
SELECT sum((SELECT length(group_concat(upper(x) || round(y, 2)))
	    FROM (SELECT substr(b, 1, 3) AS x, avg(c) AS y FROM t
		  WHERE b > printf('%x', i % 4096) AND b NOT LIKE '%77%' GROUP BY 1 ORDER BY 2 LIMIT 50)))
FROM forever;
