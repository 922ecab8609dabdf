//! Splits a table into ranges of its key, each of which the server finds in its index.

use alluvium_core::{Error, Result};

use super::charsets::Charset;
use super::{identifier, literal, qualified};
use crate::cdc::database::shape::Column;
use crate::cdc::database::{Boundary, Chunk, Codec, Shape};
use alluvium_database::cursor::utf8;
use alluvium_database::mysql::Connection;

/// The end of a range of about so many rows. `None` if that is the rest of the table.
pub(super) fn boundary(
    connection: &mut Connection,
    shape: &Shape,
    after: Option<&Boundary>,
    row_count: u64,
) -> Result<Option<Boundary>> {
    // A range may end at the first columns of the key. It then has all rows that start so. An index of
    // prefixes would miss rows, as it may order `ß` and `ss` otherwise than their whole values are.
    let is_usable =
        |own: &&Column| !own.facts.is_unsorted_in_key && key_literal(&own.codec, "").is_some();
    let columns = Vec::from_iter(key_columns(shape).take_while(is_usable));
    if columns.is_empty() {
        return Ok(None);
    }
    let order = order(&columns, after);
    let values = Vec::from_iter(columns.iter().copied().map(exact_value)).join(", ");
    let rows = format!("FROM {}{}", qualified(&shape.name), condition(shape, after, None)?);
    let found = connection.select::<mysql::Row>(&format!(
        "SELECT {values} {rows} {order} LIMIT 1 OFFSET {row_count}"
    ))?;
    let digits = |value| {
        if let mysql::Value::Bytes(bytes) = value { hex::encode(bytes) } else { String::new() }
    };
    Ok(found.into_iter().next().map(|row| row.unwrap().into_iter().map(digits).collect()))
}

/// A chunk's query from its FROM on.
pub(super) fn rows_of(shape: &Shape, chunk: &Chunk) -> Result<String> {
    let partition = chunk.partition.as_ref().map(|own| format!(" PARTITION ({})", identifier(own)));
    let mut sql = format!("FROM {}{}", qualified(&shape.name), partition.unwrap_or_default());
    // Without an index, the rows come in the order in which they are stored.
    if chunk.is_whole() {
        sql += " USE INDEX ()";
    }
    sql += &condition(shape, chunk.after.as_ref(), chunk.until.as_ref())?;
    if chunk.offset > 0 {
        sql += &format!(" LIMIT {} OFFSET {}", i64::MAX, chunk.offset);
    }
    Ok(sql)
}

/// MySQL uses no index to compare rows, so `(a, b) > (1, 2)` becomes `a > 1 OR a = 1 AND b > 2`.
fn condition(shape: &Shape, after: Option<&Boundary>, until: Option<&Boundary>) -> Result<String> {
    let mut sql = String::from(" WHERE true");
    for (operators, boundary) in [([">", ">"], after), (["<", "<="], until)] {
        let Some(boundary) = boundary else { continue };
        let mut equal = String::new();
        let mut alternatives = Vec::new();
        for (index, (column, digits)) in key_columns(shape).zip(boundary).enumerate() {
            let damaged = || Error::corrupt("a copy's position is damaged");
            let value = key_literal(&column.codec, digits).ok_or_else(damaged)?;
            let operator = operators[usize::from(index + 1 == boundary.len())];
            let comparison = comparison(column, operator, &value).ok_or_else(damaged)?;
            alternatives.push(format!("{equal}{comparison}"));
            equal += &format!("{} = {value} AND ", identifier(&column.name));
        }
        sql += &format!(" AND ({})", alternatives.join(" OR "));
    }
    Ok(sql)
}

/// An enum at its last label is a constant in the rest of the table. MySQL would not use its index to
/// sort by that.
fn order(columns: &[&Column], after: Option<&Boundary>) -> String {
    let is_constant = |(column, digits): &(&&Column, &String)| matches!(&column.codec, Codec::Enum(labels) if **digits == hex::encode(labels.len().to_string()));
    let constant_count =
        columns.iter().zip(after.into_iter().flatten()).take_while(is_constant).count();
    let varying = &columns[constant_count.min(columns.len() - 1)..];
    format!(
        "ORDER BY {}",
        Vec::from_iter(varying.iter().map(|own| identifier(&own.name))).join(", ")
    )
}

fn key_columns(shape: &Shape) -> impl Iterator<Item = &Column> {
    shape.key.iter().filter_map(|name| Some(&shape.columns[shape.position(name)?]))
}

/// An expression whose text is unrounded, and sorts as the column does.
fn exact_value(column: &Column) -> String {
    let name = identifier(&column.name);
    match column.codec {
        Codec::Enum(_) | Codec::Bits(_) => format!("CAST({name} AS UNSIGNED)"),
        Codec::Boolean => format!("{name} + 0"),
        Codec::Float | Codec::Double => format!("CAST({name} AS DOUBLE)"),
        _ => name,
    }
}

/// `None` for a type whose ranges the server does not find in an index.
fn key_literal(codec: &Codec, hex_digits: &str) -> Option<String> {
    let bytes = hex::decode(hex_digits).ok()?;
    let number =
        utf8(&bytes).ok().filter(|own| own.chars().all(|own| "-+.e0123456789".contains(own)));
    match codec {
        Codec::Text(charset) => {
            Charset::is_supported(charset).then(|| format!("_{charset} x'{hex_digits}'"))
        }
        Codec::Bytes(_) => Some(format!("x'{hex_digits}'")),
        Codec::Integer { .. }
        | Codec::Decimal { .. }
        | Codec::Boolean
        | Codec::Year
        | Codec::Enum(_)
        | Codec::Bits(_) => number.map(str::to_owned),
        // Without an exponent, it would be a decimal.
        Codec::Float | Codec::Double => {
            number.map(|own| if own.contains('e') { own.to_owned() } else { format!("{own}e0") })
        }
        Codec::Date
        | Codec::Duration(_)
        | Codec::Timestamp(_)
        | Codec::Instant(_)
        | Codec::Uuid
        | Codec::IpAddress(_) => utf8(&bytes).ok().map(literal),
        _ => None,
    }
}

/// The server finds an enum in an index only by equality, so its range is a list of numbers.
fn comparison(column: &Column, operator: &str, value: &str) -> Option<String> {
    let name = identifier(&column.name);
    let Codec::Enum(labels) = &column.codec else {
        return Some(format!("{name} {operator} {value}"));
    };
    let number: usize = value.parse().ok()?;
    let range = match operator {
        ">" => number + 1..labels.len() + 1,
        "<" => 0..number,
        _ => 0..number + 1,
    };
    let numbers = Vec::from_iter(range.map(|own| own.to_string())).join(", ");
    Some(if numbers.is_empty() { "false".into() } else { format!("{name} IN ({numbers})") })
}

/// The names of a table's partitions, or of their subpartitions.
pub(super) fn partitions(connection: &mut Connection, shape: &Shape) -> Result<Vec<String>> {
    let [database, _, table] = shape.name.parts().map(|own| literal(own.unwrap_or_default()));
    let names = connection.texts(&format!(
        "SELECT COALESCE(SUBPARTITION_NAME, PARTITION_NAME) FROM information_schema.PARTITIONS
         WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {table} AND PARTITION_NAME IS NOT NULL"
    ))?;
    Ok(names.concat())
}

/// InnoDB stores rows by their primary key, or else by one of their unique keys, which need not be the
/// shape's, or else in the order of their insertion. Every unique key has the columns that partition them.
pub(super) fn placing_columns(
    connection: &mut Connection,
    shape: &Shape,
) -> Result<Option<Vec<String>>> {
    let [database, _, table] = shape.name.parts().map(|own| literal(own.unwrap_or_default()));
    let parts = connection.select::<(String, String)>(&format!(
        "SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {database}
         AND TABLE_NAME = {table} AND NON_UNIQUE = 0 AND COLUMN_NAME IS NOT NULL"
    ))?;
    if parts.is_empty() && !partitions(connection, shape)?.is_empty() {
        return Ok(None);
    }
    let has_primary_key = parts.iter().any(|(index, _)| index == "PRIMARY");
    let placing = parts.into_iter().filter(|(index, _)| index == "PRIMARY" || !has_primary_key);
    Ok(Some(placing.map(|(_, column)| column).collect()))
}
