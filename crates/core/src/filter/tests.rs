use arrow::array::{ArrayRef, StringArray};

use super::*;
use crate::cast::cast_input;
use crate::{Datum, Field, Result};

fn fields() -> Vec<Field> {
    let columns = [("n", "INT"), ("x", "DOUBLE"), ("it's", "STRING"), ("list", "ARRAY<INT>")];
    (0..)
        .zip(columns)
        .map(|(id, (name, kind))| Field::new(id, name, kind.parse().unwrap()))
        .collect()
}

fn bound(text: &str) -> Result<Predicate> {
    text.parse::<Filter>()?.bind(&fields())
}

fn passing_rows(text: &str) -> Vec<usize> {
    let columns = [
        [Some("1"), Some("2"), None, Some("4")],
        [Some("-0.0"), Some("-NaN"), Some("0.0"), None],
        [Some("a'b"), Some("a\u{10ffff}z"), Some("b"), None],
        [None, Some("[]"), None, None],
    ];
    let column = |field: &Field| {
        let texts: ArrayRef = Arc::new(StringArray::from(columns[field.id as usize].to_vec()));
        cast_input(&texts, &field.data_type.kind)
    };
    bound(text).unwrap().evaluate(4, &column).unwrap().set_indices().collect()
}

#[test]
fn nulls_pass_no_comparison_and_floats_are_ordered_as_keys() {
    let many = (2..40).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    for (text, rows) in [
        ("n = 1 or n>=4", &[0, 3][..]),
        ("NOT (n = 1 OR n >= 4)", &[1]),
        ("n = 1 OR n = 2 AND x < 0", &[0]),
        ("n not between 2 and 3", &[0, 3]),
        ("not n is not null", &[2]),
        (&format!("n IN ({many})"), &[1, 3]),
        (&format!("n NOT IN ({many})"), &[0]),
        ("x > 1e308", &[1]),
        ("x = NaN", &[1]),
        ("x = 0", &[2]),
        ("x != 0", &[0, 1]),
        ("`it's` = 'a''b'", &[0]),
        ("\"it's\" LIKE 'a%'", &[0, 1]),
        ("`it's` NOT LIKE 'a\u{10ffff}%'", &[0, 2]),
        ("list IS NOT NULL", &[1]),
    ] {
        assert_eq!(passing_rows(text), rows, "{text}");
    }
}

#[test]
fn a_wrong_filter_names_its_place() {
    for (text, expected) in [
        ("", "expected a column at the end"),
        ("n = paid", "single quotes' at \"paid\""),
        ("n = 1 n", "expected AND or OR at \"n\""),
        ("(n = 1", "expected ) at the end"),
        ("`it's` = 'a", "closing quote"),
        ("`it's` LIKE '%a'", "only wildcard"),
        ("m = 1", "there is no column \"m\""),
        ("n = 1.5", "column \"n\": \"1.5\" does not fit INT"),
        ("list = '[1]'", "only be tested for null"),
        (&"(".repeat(100_000), "nests deeper"),
    ] {
        let error = bound(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn float_bounds_may_hide_nan_and_either_zero() {
    let facts =
        ColumnFacts::of_statistics(Some((Datum::Double(0.0), Datum::Double(1.0))), Some(0), 5);
    let may_pass =
        |text, facts: &ColumnFacts| bound(text).unwrap().may_pass(&mut |test| test.may_pass(facts));
    assert!(may_pass("x > 2", &facts) && may_pass("x < 0", &facts));
    assert!(!may_pass("x = 2", &facts) && !may_pass("x is null", &facts));
    assert!(!may_pass("x > 2", &facts.with_nan_count(Some(0))));
}
