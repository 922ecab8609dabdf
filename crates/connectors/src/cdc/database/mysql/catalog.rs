//! Reads the tables of MySQL's `information_schema`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use alluvium_core::{Result, excerpt};
use indexmap::IndexMap;
use regex::Regex;

use super::types::{self, Definition};
use super::{literal, qualified, table_id};
use crate::cdc::SourceName;
use crate::cdc::database::{Access, Codec, Shape, SourceTable};
use alluvium_database::mysql::Connection;

/// With more tables than this, it is quicker to read their databases whole.
const MAX_LISTED_COUNT: usize = 50;

/// The names that gh-ost and pt-online-schema-change give to their copies of a table.
static SHADOW: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^_+(.+?)(?:_\d{14})?_(?:gho|ghc|ghk|del|new|old)$").expect("the pattern is valid")
});

type Name = (String, String);
type Tables = BTreeMap<Name, SourceTable>;

pub(super) fn tables(
    connection: &mut Connection,
    access: &Access,
    is_wanted: &dyn Fn(&SourceName) -> bool,
) -> Result<Vec<SourceTable>> {
    let mut tables = list(connection, access, is_wanted)?;
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let listed = |names: BTreeSet<&String>| {
        // MariaDB would reduce `IN ('T', 't')` to `= 'T'`, and then look up that table alone.
        let filler = if names.len() > 1 { ", ''" } else { "" };
        Vec::from_iter(names.into_iter().map(|own| literal(own))).join(", ") + filler
    };
    let mut scope =
        format!("TABLE_SCHEMA IN ({})", listed(tables.keys().map(|name| &name.0).collect()));
    if tables.len() <= MAX_LISTED_COUNT {
        scope += &format!(
            " AND TABLE_NAME IN ({})",
            listed(tables.keys().map(|name| &name.1).collect())
        );
    }
    if !connection.is_mariadb {
        // The log has a generated primary key, even if the server hides it.
        connection
            .run("/*!80030 SET SESSION show_gipk_in_create_table_and_information_schema = ON */")?;
    }
    let required = add_columns(connection, access, &scope, &mut tables)?;
    check_column_grants(connection, &mut tables)?;
    add_keys(connection, &scope, &required, &mut tables)?;
    add_cascades(connection, &scope, &mut tables)?;
    // A table that was dropped meanwhile has no columns.
    Ok(tables.into_values().filter(|own| own.shape.slot_count > 0).collect())
}

fn list(
    connection: &mut Connection,
    access: &Access,
    is_wanted: &dyn Fn(&SourceName) -> bool,
) -> Result<Tables> {
    let scope = match &access.address.database {
        Some(database) => format!("= {}", literal(database)),
        None => "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')".into(),
    };
    let found = connection
        .select::<(String, String, String, Option<String>, Option<u64>, Option<u64>)>(&format!(
            "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_ROWS, DATA_LENGTH
         FROM information_schema.TABLES
         WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') AND TABLE_SCHEMA {scope}"
        ))?;
    let names = BTreeSet::from_iter(found.iter().map(|own| (own.0.clone(), own.1.clone())));
    let logged = super::server::logged_databases(connection)?;
    let mut tables = Tables::new();
    for (database, table, kind, engine, row_count, size_bytes) in found {
        let name = SourceName([Some(database.clone()), None, Some(table.clone())]);
        let original = SHADOW.captures(&table).map(|parts| (database.clone(), parts[1].to_owned()));
        let is_shadow =
            original.is_some_and(|own| names.contains(&own)) && !is_named(access, &table);
        if is_shadow || !is_wanted(&name) {
            continue;
        }
        let mut problems = Vec::new();
        if kind == "SYSTEM VERSIONED" {
            problems.push("it is system-versioned, which is not supported".to_owned());
        }
        if !logged(&database) {
            problems.push("binlog-do-db or binlog-ignore-db keeps it out of the log; change the server's options".into());
        }
        let engine = engine.filter(|own| own != "InnoDB" && own != "ROCKSDB").map(|engine| {
            format!(
                "its engine {engine} has no transactions, so a crash changes rows without the log, and a \
                 copy blocks writers; run: ALTER TABLE {} ENGINE = InnoDB;",
                qualified(&name)
            )
        });
        let own = SourceTable {
            shape: Shape {
                id: table_id(&database, &table),
                name,
                has_whole_old_rows: true,
                ..Shape::default()
            },
            row_count: row_count.unwrap_or(0),
            size_bytes: size_bytes.unwrap_or(0),
            problems,
            omissions: Vec::from_iter(engine),
            whole_row_statements: Vec::new(),
        };
        tables.insert((database, table), own);
    }
    Ok(tables)
}

/// Whether one of the job's patterns ends with this very name.
fn is_named(access: &Access, table: &str) -> bool {
    let mut patterns = access.patterns.iter().flat_map(|own| own.split(','));
    patterns.any(|own| own.trim().rsplit('.').next() == Some(table))
}

/// Returns the columns that cannot be null.
fn add_columns(
    connection: &mut Connection,
    access: &Access,
    scope: &str,
    tables: &mut Tables,
) -> Result<BTreeSet<(Name, String)>> {
    let logs_labels = connection.variable("binlog_row_metadata")? == "FULL";
    let mut required = BTreeSet::new();
    for row in connection.texts(&format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME,
           CHARACTER_OCTET_LENGTH, IS_NULLABLE, GENERATION_EXPRESSION, EXTRA, PRIVILEGES
         FROM information_schema.COLUMNS WHERE {scope} ORDER BY ORDINAL_POSITION"
    ))? {
        let [
            database,
            table,
            name,
            data_type,
            spelling,
            charset,
            length,
            nullable,
            expression,
            extra,
            rights,
        ] = &row[..]
        else {
            continue;
        };
        let table_name = (database.clone(), table.clone());
        let Some(own) = tables.get_mut(&table_name) else { continue };
        own.shape.slot_count += 1;
        let definition =
            Definition { name, data_type, spelling, charset, length, expression, extra };
        let mut column = match types::column(&definition, access.has_boolean_tinyints) {
            Ok(column) => column,
            Err(problem) => {
                own.problems.push(format!("column {} {problem}", excerpt(name)));
                continue;
            }
        };
        let is_unsure =
            matches!(column.codec, Codec::Enum(_) | Codec::Set(_)) && spelling.contains('?');
        if is_unsure && charset == "utf8mb4" && !logs_labels {
            own.problems.push(format!(
                "the catalog may have put ? for a character in the labels of column {}; run: SET GLOBAL \
                 binlog_row_metadata = FULL;",
                excerpt(name)
            ));
        }
        if !rights.contains("select") && own.problems.is_empty() {
            own.problems
                .push(format!("the user cannot read it; run: {}", grant(connection, &own.shape)?));
        }
        column.facts.is_required = nullable == "NO";
        required.extend(column.facts.is_required.then(|| (table_name, name.clone())));
        own.shape.columns.push(column);
    }
    Ok(required)
}

/// The catalog hides the columns that the user has no right to, but the log has them.
fn check_column_grants(connection: &mut Connection, tables: &mut Tables) -> Result<()> {
    // Only a grant on columns has a parenthesis, so most users need no query for each table.
    if !connection.texts("SHOW GRANTS")?.concat().iter().any(|own| own.contains(" (")) {
        return Ok(());
    }
    for own in tables.values_mut().filter(|own| own.problems.is_empty()) {
        match connection.run(&format!("SELECT * FROM {} LIMIT 0", qualified(&own.shape.name))) {
            Ok(()) => {}
            Err(error) if error.is_transient() => return Err(error),
            Err(_) => own.problems.push(format!(
                "the user cannot read all of its columns; run: {}",
                grant(connection, &own.shape)?
            )),
        }
    }
    Ok(())
}

fn grant(connection: &mut Connection, table: &Shape) -> Result<String> {
    let account = super::server::account(connection)?;
    Ok(format!("GRANT SELECT ON {} TO {account};", qualified(&table.name)))
}

/// A column of an index.
struct IndexPart {
    column: String,
    is_prefix: bool,
    is_descending: bool,
}

/// Without a primary key, a unique one of columns that cannot be null does as well.
fn add_keys(
    connection: &mut Connection,
    scope: &str,
    required: &BTreeSet<(Name, String)>,
    tables: &mut Tables,
) -> Result<()> {
    let mut indexes = IndexMap::<(Name, String, bool), Vec<IndexPart>>::new();
    for row in connection.texts(&format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, INDEX_TYPE, COLUMN_NAME, SUB_PART, COLLATION
         FROM information_schema.STATISTICS
         WHERE {scope} AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX"
    ))? {
        let Ok([database, table, index, kind, column, prefix_length, order]) = <[String; 7]>::try_from(row) else {
            continue;
        };
        let part = IndexPart { column, is_prefix: !prefix_length.is_empty(), is_descending: order == "D" };
        indexes.entry(((database, table), index, kind == "HASH")).or_default().push(part);
    }
    for ((name, _, is_hash), parts) in indexes {
        let Some(SourceTable { shape, omissions, .. }) = tables.get_mut(&name) else { continue };
        // MariaDB keeps a long unique key's hash in a hidden column, which its log has.
        shape.slot_count += usize::from(is_hash && connection.is_mariadb && omissions.is_empty());
        let is_required =
            |part: &IndexPart| required.contains(&(name.clone(), part.column.clone()));
        if !shape.key.is_empty() || !parts.iter().all(is_required) {
            continue;
        }
        for part in &parts {
            shape.key.push(part.column.clone());
            if let Some(position) = shape.position(&part.column) {
                shape.columns[position].facts.is_unsorted_in_key =
                    is_hash || part.is_prefix || part.is_descending != parts[0].is_descending;
            }
        }
    }
    Ok(())
}

/// The rules are taken from each table's statement, which the right to read it is enough to see.
fn add_cascades(connection: &mut Connection, scope: &str, tables: &mut Tables) -> Result<()> {
    static RULE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?m)^ +CONSTRAINT (.*) FOREIGN KEY .* (ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL))",
        )
        .expect("the pattern is valid")
    });
    let native = connection.texts("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'")?;
    if native.concat().last().is_some_and(|value| value == "OFF") {
        return Ok(());
    }
    for name in connection.select::<Name>(&format!(
        "SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE
         WHERE {scope} AND REFERENCED_TABLE_NAME IS NOT NULL"
    ))? {
        let Some(own) = tables.get_mut(&name).filter(|own| own.problems.is_empty()) else {
            continue;
        };
        let statement =
            match connection.texts(&format!("SHOW CREATE TABLE {}", qualified(&own.shape.name))) {
                Ok(rows) => rows.concat().pop().unwrap_or_default(),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    own.problems.push(format!("its foreign keys cannot be read: {error}"));
                    continue;
                }
            };
        own.omissions.extend(RULE.captures_iter(&statement).map(|parts| {
            format!(
                "the log lacks the rows that its foreign key {} changes {}",
                &parts[1], &parts[2]
            )
        }));
    }
    Ok(())
}
