//! MySQL's column types, and which changes of them keep a column's values.

use alluvium_core::excerpt;

use super::charsets::Charset;
use crate::cdc::database::shape::{Column, ColumnFacts};
use crate::cdc::database::{Codec, Shape, ShapeChange};
use crate::cdc::event::{AddedColumn, Statement};

/// A column, as `information_schema.COLUMNS` has it.
pub(super) struct Definition<'d> {
    pub name: &'d str,
    pub data_type: &'d str,
    /// As in `decimal(10,2) unsigned`.
    pub spelling: &'d str,
    pub charset: &'d str,
    /// In bytes.
    pub length: &'d str,
    pub expression: &'d str,
    pub extra: &'d str,
}

/// The error says why the column cannot be read.
pub(super) fn column(own: &Definition, has_boolean_tinyints: bool) -> Result<Column, String> {
    let codec = codec(own, has_boolean_tinyints)?;
    let family = match codec {
        Codec::Integer { .. } => "int",
        Codec::Text(_) if own.data_type != "char" => "text",
        Codec::Float | Codec::Double => own.spelling,
        _ => own.data_type,
    };
    // Making a column AUTO_INCREMENT numbers its zeros anew.
    let counting = if own.extra.contains("auto_increment") { "auto_increment" } else { "" };
    let type_name = [family, own.expression, counting].join(" ").trim_end().to_owned();
    let size = if matches!(codec, Codec::Enum(_) | Codec::Set(_)) {
        0
    } else {
        own.length.parse().unwrap_or(0)
    };
    Ok(Column {
        name: own.name.to_owned(),
        codec,
        facts: ColumnFacts { type_name, size, ..<_>::default() },
    })
}

fn codec(own: &Definition, has_boolean_tinyints: bool) -> Result<Codec, String> {
    let (arguments, suffix) =
        match own.spelling.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')) {
            Some(parts) => parts,
            None => ("", own.spelling),
        };
    if suffix.contains("/*") {
        return Err(format!(
            "has the type {}, whose old or compressed form is not supported",
            own.spelling
        ));
    }
    let number = |index| {
        arguments.split(',').nth(index).and_then(|own| own.parse::<usize>().ok()).unwrap_or(0)
    };
    let integer =
        |size_bytes| Codec::Integer { size_bytes, is_unsigned: suffix.contains("unsigned") };
    Ok(match own.data_type {
        "tinyint" if has_boolean_tinyints && own.spelling == "tinyint(1)" => Codec::Boolean,
        "tinyint" => integer(1),
        "smallint" => integer(2),
        "mediumint" => integer(3),
        "int" => integer(4),
        "bigint" => integer(8),
        "float" => Codec::Float,
        "double" => Codec::Double,
        "decimal" => Codec::Decimal { precision: number(0), scale: number(1) },
        "bit" => Codec::Bits(number(0)),
        "year" => Codec::Year,
        "date" => Codec::Date,
        "time" => Codec::Duration(number(0) as u8),
        "datetime" => Codec::Timestamp(number(0) as u8),
        "timestamp" => Codec::Instant(number(0) as u8),
        "json" => Codec::Json,
        "enum" => Codec::Enum(labels(arguments)),
        "set" => Codec::Set(labels(arguments)),
        "uuid" => Codec::Uuid,
        "inet4" => Codec::IpAddress(4),
        "inet6" => Codec::IpAddress(16),
        "vector" => Codec::Vector,
        "binary" => Codec::Bytes(number(0)),
        name if name.ends_with("char") || name.ends_with("text") => {
            if !Charset::is_supported(own.charset) {
                return Err(format!(
                    "has the character set {}, which is not supported; convert it to utf8mb4",
                    own.charset
                ));
            }
            Codec::Text(own.charset.to_owned())
        }
        name if crate::cdc::decode::mysql::is_binary(name) => Codec::Bytes(0),
        _ => return Err(format!("has the type {}, which is not supported", own.spelling)),
    })
}

/// The members of `'a','it''s','a\\b'`.
fn labels(list: &str) -> Vec<String> {
    let mut labels = Vec::new();
    let mut characters = list.chars().peekable();
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => label.extend(characters.next().map(|escaped| match escaped {
                    '0' => '\0',
                    'n' => '\n',
                    'r' => '\r',
                    'Z' => '\x1a',
                    other => other,
                })),
                _ => label.push(character),
            }
        }
        labels.push(label);
    }
    labels
}

/// The catalog may be further than the statement, which then does not account for all that differs.
pub(super) fn compare(old: &Shape, new: &Shape, statement: &Statement) -> ShapeChange {
    let is_same = |own: &str, other: &str| own.to_lowercase() == other.to_lowercase();
    let place = |name: &str| new.columns.iter().position(|own| is_same(&own.name, name));
    let overtaken =
        || ShapeChange::Rows("its columns are not those that the log has led to".into());
    // Another clause, or a setting of the session, can give a column what its definition does not.
    let is_filled = |added: &&AddedColumn| {
        !added.backfill.is_null()
            || statement.defaults.iter().any(|(name, _)| is_same(name, &added.name))
            || place(&added.name).is_some_and(|at| new.columns[at].facts.is_required)
    };
    if let Some(added) = statement.added.iter().find(is_filled) {
        return ShapeChange::Rows(format!(
            "column {} has been added with a default",
            excerpt(&added.name)
        ));
    }
    let mut places = Vec::new();
    for column in &old.columns {
        if statement.dropped.iter().any(|name| is_same(name, &column.name)) {
            places.push(None);
            continue;
        }
        let renamed = statement.renamed.iter().find(|[name, _]| is_same(name, &column.name));
        match place(renamed.map_or(&column.name, |[_, name]| name)) {
            Some(at) if keeps_values(column, &new.columns[at]) => places.push(Some(at)),
            Some(_) => {
                return ShapeChange::Rows(format!(
                    "the type of column {} has changed",
                    excerpt(&column.name)
                ));
            }
            None => return overtaken(),
        }
    }
    let mut all = Vec::from_iter(statement.added.iter().map(|own| place(&own.name)));
    all.extend(places.iter().filter(|own| own.is_some()));
    all.sort_unstable();
    if !all.into_iter().eq((0..new.columns.len()).map(Some)) {
        return overtaken();
    }
    old.change_to(new, places)
}

/// Without strict mode, MySQL cuts or replaces the values that a new type does not hold.
fn keeps_values(old: &Column, new: &Column) -> bool {
    let holds = match (&old.codec, &new.codec) {
        (
            &Codec::Integer { size_bytes, is_unsigned },
            &Codec::Integer { size_bytes: room, is_unsigned: stays_unsigned },
        ) => {
            room >= size_bytes + u8::from(is_unsigned != stays_unsigned)
                && is_unsigned >= stays_unsigned
        }
        (Codec::Decimal { precision, scale }, Codec::Decimal { precision: room, scale: same }) => {
            precision <= room && scale == same
        }
        (Codec::Enum(old), Codec::Enum(new)) | (Codec::Set(old), Codec::Set(new)) => {
            new.starts_with(old)
        }
        (old, new) => old == new,
    };
    let [old, new] = [&old.facts, &new.facts];
    holds
        && old.type_name == new.type_name
        && old.size <= new.size
        && old.is_required >= new.is_required
}
