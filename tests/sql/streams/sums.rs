//! Running sums of floats.

use super::Lake;

#[test]
fn a_float_that_goes_leaves_no_trace() {
    let mut lake = Lake::new(
        "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v DOUBLE);
         CREATE TABLE sums (k INT PRIMARY KEY NOT ENFORCED, v DOUBLE)",
    );
    let script = "INSERT INTO sums SELECT 1, sum(v) FROM t";
    let (least, most) = (f64::from_bits(1), f64::MAX);
    let half_step = f64::EPSILON / 2.0;
    let cases: [(&[f64], f64); 13] = [
        (&[0.1, 1e20], 1e20),
        (&[0.1], 0.1),
        (&[0.1, 1e300, -1e300], 0.1),
        (&[0.1, f64::INFINITY], f64::INFINITY),
        (&[f64::NEG_INFINITY, f64::INFINITY], f64::NAN),
        (&[f64::NEG_INFINITY, 1.0], f64::NEG_INFINITY),
        (&[f64::NAN, 1.0], f64::NAN),
        (&[most, most], f64::INFINITY),
        (&[most, most, -most], most),
        (&[-least, -least], -2.0 * least),
        (&[1.0, half_step], 1.0),
        (&[1.0, half_step, least], 1.0 + f64::EPSILON),
        (&[2.5, -2.5], 0.0),
    ];
    for (values, sum) in cases {
        let row = |(id, value)| format!("({id}, CAST('{value:e}' AS DOUBLE))");
        let rows = Vec::from_iter(values.iter().enumerate().map(row)).join(", ");
        lake.run(&format!(
            "DELETE FROM t WHERE id >= {}; INSERT INTO t VALUES {rows}",
            values.len()
        ));
        lake.refresh(script);
        let found: f64 = lake.rows("(SELECT v FROM sums)").concat().parse().unwrap();
        assert_eq!(format!("{found:e}"), format!("{sum:e}"), "{values:?}");
    }
    lake.run("UPDATE t SET v = NULL");
    lake.refresh(script);
    assert_eq!(lake.rows("sums"), ["1 NULL"]);
}
