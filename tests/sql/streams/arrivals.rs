//! Lookup joins and `ORDER BY PROCTIME()`, whose results depend on when each row came.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Lake, TABLES};

#[test]
fn a_lookup_join_takes_the_dimension_as_it_is_when_a_row_comes() {
    let mut lake = Lake::new(&format!(
        "{TABLES}; CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, city STRING)"
    ));
    let script =
        "INSERT INTO wide SELECT o.id, c.city FROM (SELECT *, PROCTIME() AS proc FROM orders) o
        LEFT JOIN customers FOR SYSTEM_TIME AS OF o.proc AS c ON o.customer = c.id";
    lake.refresh(script);
    lake.run("UPDATE customers SET city = 'Rome'");
    assert_eq!(lake.refresh(script), 0);
    lake.run("INSERT INTO orders VALUES (4, 1, 1), (5, 7, 1); DELETE FROM orders WHERE id = 2");
    lake.refresh(script);
    assert_eq!(lake.rows("wide"), ["1 Oslo", "3 Lima", "4 Rome", "5 NULL"]);
}

#[test]
fn a_row_of_a_lookup_join_goes_whatever_has_become_of_its_partner() {
    let mut lake = Lake::new(
        "CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, customer INT, amount INT, proc AS PROCTIME());
         CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, city STRING);
         CREATE TABLE by_city (city STRING PRIMARY KEY NOT ENFORCED, total BIGINT);
         CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, city STRING);
         INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Lima'), (3, 'Kyiv');
         INSERT INTO orders VALUES (1, 1, 10), (2, 2, 20), (3, 3, 5)",
    );
    let join = "orders o JOIN customers FOR SYSTEM_TIME AS OF o.proc AS c ON o.customer = c.id";
    let script = format!(
        "INSERT INTO wide SELECT o.id, c.city FROM {join} WHERE c.city <> 'Rome';
         INSERT INTO by_city SELECT c.city, sum(o.amount) FROM {join} GROUP BY c.city"
    );
    lake.refresh(&script);
    lake.run(
        "UPDATE customers SET city = 'Lima' WHERE id = 1; INSERT INTO orders VALUES (4, 1, 1)",
    );
    lake.refresh(&script);
    assert_eq!(lake.rows("by_city"), ["Kyiv 5", "Lima 21", "Oslo 10"]);
    lake.run(
        "DELETE FROM customers WHERE id = 3; UPDATE customers SET city = 'Rome' WHERE id = 2;
         DELETE FROM orders WHERE id IN (2, 3)",
    );
    lake.refresh(&script);
    assert_eq!(lake.rows("wide"), ["1 Oslo", "4 Lima"]);
    assert_eq!(lake.rows("by_city"), ["Lima 1", "Oslo 10"]);
}

#[test]
fn new_orders_and_new_columns_leave_what_was_looked_up() {
    let mut lake = Lake::new(&format!("{TABLES}; CREATE TABLE log (id INT, city STRING)"));
    let script =
        "INSERT INTO log (id, city) SELECT o.id, c.city FROM (SELECT *, PROCTIME() AS p FROM orders) o
        JOIN customers FOR SYSTEM_TIME AS OF o.p AS c ON o.customer = c.id";
    lake.refresh(script);
    lake.run(
        "UPDATE customers SET city = 'Rome'; INSERT INTO orders VALUES (4, 1, 1); ALTER TABLE log ADD n INT",
    );
    lake.refresh(script);
    assert_eq!(lake.rows("(SELECT id, city FROM log)"), ["1 Oslo", "2 Oslo", "3 Lima", "4 Rome"]);
    lake.run("DELETE FROM orders WHERE id < 4");
    lake.refresh(script);
    assert_eq!(lake.rows("log"), ["4 Rome NULL"]);
}

/// An order finds its customers by their team, so it may have none or several.
#[test]
fn each_order_keeps_the_partners_that_it_found() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut lake = Lake::new(
        "CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, team INT, price DOUBLE, p AS PROCTIME());
         CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, team INT, city INT);
         CREATE TABLE by_city (city INT PRIMARY KEY NOT ENFORCED, n BIGINT)",
    );
    let script = "INSERT INTO by_city SELECT coalesce(c.city, -1), count(o.price) FROM orders o
        LEFT JOIN customers FOR SYSTEM_TIME AS OF o.p AS c ON o.team = c.team GROUP BY c.city";
    let mut customers = BTreeMap::new();
    let mut orders = BTreeMap::<i32, (i32, Vec<i32>)>::new();
    for round in 0..10 {
        let (id, team, city) =
            (rng.random_range(0..4), rng.random_range(0..3), rng.random_range(0..5));
        customers.insert(id, (team, city));
        lake.run(&format!("INSERT INTO customers VALUES ({id}, {team}, {city})"));
        let gone = rng.random_range(0..12);
        orders.remove(&gone);
        lake.run(&format!("DELETE FROM orders WHERE id = {gone}"));
        let mut rows = Vec::new();
        for id in (0..12).filter(|id| *id != gone && id % 3 == round % 3) {
            let team = rng.random_range(0..3);
            rows.push(format!("({id}, {team}, 1.5)"));
            if orders.get(&id).is_none_or(|own| own.0 != team) {
                let cities = customers.values().filter(|own| own.0 == team).map(|own| own.1);
                orders.insert(id, (team, cities.collect()));
            }
        }
        lake.run(&format!("INSERT INTO orders VALUES {}", rows.join(", ")));
        if round % 4 == 3 {
            // Without its history, the job compares all rows.
            let consumer =
                crate::query(&mut lake.batch, "SELECT consumer_id FROM `orders$consumers`");
            lake.run(&format!(
                "CALL sys.reset_consumer('default.orders', '{}');
                 CALL sys.expire_snapshots(`table` => 'default.orders', retain_max => 1)",
                consumer[0]
            ));
        }
        lake.refresh(script);
        let mut counts = BTreeMap::<i32, i32>::new();
        for (_, cities) in orders.values() {
            for city in if cities.is_empty() { &[-1][..] } else { cities } {
                *counts.entry(*city).or_default() += 1;
            }
        }
        let expected = Vec::from_iter(counts.iter().map(|(city, n)| format!("{city} {n}")));
        assert_eq!(lake.rows("by_city"), expected, "round {round}");
    }
}

#[test]
fn lookup_joins_go_with_other_operators() {
    let mut lake = Lake::new(&format!(
        "{TABLES}; CREATE TABLE cities (city STRING PRIMARY KEY NOT ENFORCED, land STRING);
         CREATE TABLE top (id INT, land STRING); INSERT INTO cities VALUES ('Oslo', 'NO'), ('Lima', 'PE')"
    ));
    let script =
        "INSERT INTO top SELECT o.id, l.land FROM (SELECT *, PROCTIME() AS p FROM orders) o
        JOIN customers FOR SYSTEM_TIME AS OF o.p AS c ON o.customer = c.id
        JOIN cities FOR SYSTEM_TIME AS OF o.p AS l ON c.city = l.city ORDER BY amount DESC LIMIT 2";
    lake.refresh(script);
    lake.run(
        "UPDATE cities SET land = lower(land); UPDATE customers SET city = 'Lima';
         INSERT INTO orders VALUES (4, 1, 15)",
    );
    lake.refresh(script);
    assert_eq!(lake.rows("top"), ["2 NO", "4 pe"]);
    lake.run("DELETE FROM orders WHERE id = 2");
    lake.refresh(script);
    assert_eq!(lake.rows("top"), ["1 NO", "4 pe"]);
    let full = script.replace("JOIN cities", "FULL JOIN cities");
    assert!(lake.job(&full, true).unwrap_err().to_string().contains("cannot go with a FULL JOIN"));
}

#[test]
fn rows_are_deduplicated_in_the_order_of_their_arrival() {
    for key in ["", ", PRIMARY KEY (id) NOT ENFORCED"] {
        let mut lake = Lake::new(&format!(
            "CREATE TABLE log (id INT, k STRING, v INT, p AS PROCTIME(){key});
             CREATE TABLE first (k STRING PRIMARY KEY NOT ENFORCED, v INT);
             CREATE TABLE last LIKE first"
        ));
        let insert = |table, order| {
            format!(
                "INSERT INTO {table} SELECT k, v FROM (SELECT *,
                 ROW_NUMBER() OVER (PARTITION BY k ORDER BY p {order}) AS r FROM log) WHERE r = 1;"
            )
        };
        let script = insert("first", "ASC") + &insert("last", "DESC");
        for (change, first, last) in [
            ("INSERT INTO log VALUES (7, 'a', 5), (8, 'a', 9), (9, 'a', 2)", "a 5", "a 2"),
            ("INSERT INTO log VALUES (1, 'a', 7)", "a 5", "a 7"),
            ("DELETE FROM log WHERE id IN (1, 7)", "a 9", "a 2"),
            ("UPDATE log SET v = 3 WHERE id = 8", "a 2", "a 3"),
        ] {
            lake.run(change);
            lake.refresh(&script);
            assert_eq!(
                [lake.rows("first"), lake.rows("last")],
                [[first], [last]],
                "{key} {change}"
            );
        }
    }
}

#[test]
fn an_order_takes_away_its_own_row_and_not_an_equal_one() {
    for orders in [
        "SELECT * FROM orders",
        "SELECT * FROM orders WHERE id < 0 UNION ALL SELECT * FROM orders",
        "SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY amount) r FROM orders) WHERE r = 1",
        "SELECT * FROM (SELECT *, RANK() OVER (PARTITION BY customer ORDER BY amount) r FROM orders) WHERE r = 1",
        "SELECT o.* FROM (VALUES (1)) one(k) JOIN orders o ON k = customer",
    ] {
        let mut lake = Lake::new(&format!("{TABLES}; DELETE FROM orders WHERE id > 1"));
        let script = format!(
            "INSERT INTO by_city SELECT city, sum(amount) FROM (SELECT *, PROCTIME() p FROM ({orders})) o
             JOIN customers FOR SYSTEM_TIME AS OF o.p c ON o.customer = c.id GROUP BY city"
        );
        lake.refresh(&script);
        lake.run("UPDATE customers SET city = 'Rome'; INSERT INTO orders VALUES (2, 1, 10)");
        lake.refresh(&script);
        lake.run("DELETE FROM orders WHERE id = 2");
        lake.refresh(&script);
        assert_eq!(lake.rows("by_city"), ["Oslo 10"], "{orders}");
    }
}

#[test]
fn what_was_looked_up_outlasts_an_alteration_or_the_job_says_so() {
    let mut lake = Lake::new(TABLES);
    let script =
        "INSERT INTO by_city SELECT city, sum(amount) FROM (SELECT *, PROCTIME() p FROM orders) o
        JOIN customers FOR SYSTEM_TIME AS OF o.p c ON o.customer = c.id GROUP BY city";
    lake.refresh(script);
    assert_eq!(lake.rows("`customers$consumers`").len(), 1);
    lake.run("UPDATE customers SET city = 'Rome'");
    for change in [
        "ALTER TABLE customers MODIFY city STRING FIRST",
        "ALTER TABLE orders MODIFY amount INT FIRST",
        "ALTER TABLE orders MODIFY amount BIGINT",
    ] {
        lake.run(change);
        lake.refresh(script);
        assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 30"], "{change}");
    }
    lake.run("ALTER TABLE customers DROP city; ALTER TABLE customers ADD city INT; UPDATE customers SET city = 7");
    assert!(lake.refusal(script).contains("no longer fit"));
    lake.job(script, true).unwrap();
    assert_eq!(lake.rows("by_city"), ["7 35"]);
}

#[test]
fn what_was_looked_up_outlasts_a_failed_rebuild_and_a_new_rank() {
    let mut lake = Lake::new(&format!(
        "{TABLES}; CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, city STRING)"
    ));
    let script = "INSERT INTO wide SELECT o.id, c.city FROM (SELECT * FROM (SELECT *, PROCTIME() p,
        ROW_NUMBER() OVER (PARTITION BY customer ORDER BY amount) r FROM orders) WHERE r <= 3) o
        JOIN customers FOR SYSTEM_TIME AS OF o.p c ON o.customer = c.id";
    lake.refresh(script);
    lake.run("UPDATE customers SET city = 'Rome'; INSERT INTO orders VALUES (4, 1, 1)");
    for failing in ["uuid()", "CAST(CAST(c.city AS INT) AS STRING)"] {
        lake.job(&script.replace("c.city", failing), true).unwrap_err();
    }
    lake.refresh(script);
    assert_eq!(lake.rows("wide"), ["1 Oslo", "2 Oslo", "3 Lima", "4 Rome"]);
    lake.job(script, true).unwrap();
    assert_eq!(lake.rows("wide"), ["1 Rome", "2 Rome", "3 Rome", "4 Rome"]);
}

#[test]
fn a_job_does_not_look_its_rows_up_again_unasked() {
    let mut lake = Lake::new(&format!("{TABLES}; TRUNCATE TABLE orders"));
    let script =
        "INSERT INTO by_city SELECT city, amount FROM (SELECT *, PROCTIME() p FROM orders) o
        JOIN customers FOR SYSTEM_TIME AS OF o.p c ON o.customer = c.id";
    for change in ["SELECT 1", "INSERT INTO orders VALUES (1, 1, 10)"] {
        lake.run(change);
        lake.refresh(script);
    }
    lake.run("UPDATE customers SET city = 'Rome'");
    let table = lake.catalog.table("by_city").unwrap();
    table.subdirectory("alluvium").delete_directory("state").unwrap();
    for _ in 0..2 {
        assert!(lake.refusal(script).contains("has lost the stored rows"));
    }
    assert_eq!(lake.rows("by_city"), ["Oslo 10"]);
    lake.job(script, true).unwrap();
    assert_eq!(lake.rows("by_city"), ["Rome 10"]);
    let set = format!("SET 'paimon.*.*.customers.lookup.dynamic-partition' = 'max_pt()'; {script}");
    assert!(lake.refusal(&set).contains("name the partition"));
}
