//! What a statement in MySQL's log means for the tables. Its text may have a password or a row's
//! values, so no message shows it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::tokenizer::Token;

use crate::cdc::database::{Affected, LetterCase, Notice};
use crate::cdc::decode::Dialect;
use crate::cdc::decode::ddl::{self, Words};
use crate::cdc::event::{Statement, TableName};

/// Statements that start with these change no table's rows or columns.
const HARMLESS: &str = "SAVEPOINT RELEASE GRANT REVOKE FLUSH ANALYZE OPTIMIZE INSTALL UNINSTALL";
/// Nor does making, altering or dropping one of these.
const OTHER_OBJECTS: &str = "USER ROLE VIEW TRIGGER FUNCTION PROCEDURE EVENT SERVER SEQUENCE PACKAGE TABLESPACE \
    INSTANCE RESOURCE SPATIAL FULLTEXT TEMPORARY DEFINER ALGORITHM SQL AGGREGATE UNDO LOGFILE LIBRARY";

/// The server runs what stands in such a comment, and the words before `FOR` only set variables.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)/\*M?!\d*(.*?)\*/|^\s*SET\s+STATEMENT\s.*?\sFOR\s")
        .expect("the pattern is valid")
});

/// `database` is the session's, for the names that have none.
pub(super) fn notice(sql: &str, database: &str, case: LetterCase) -> Option<Notice> {
    let sql = WRAPPING.replace_all(sql, " $1 ");
    let mentioned = || Affected::Names(possible_names(&sql), case);
    let named = |mut names: Vec<TableName>| {
        if names.is_empty() {
            return mentioned();
        }
        for name in &mut names {
            name.database.get_or_insert_with(|| database.to_owned());
        }
        Affected::Names(names, case)
    };
    let unknown = || {
        Some(Notice::Unlogged(mentioned(), "the log has a statement in place of its rows".into()))
    };
    let Some(tokens) = ddl::tokens(&sql) else {
        let start = Vec::from_iter(sql.split_whitespace().take(2)).join(" ");
        let tokens = ddl::tokens(&start).unwrap_or_default();
        return if is_harmless(Words(&tokens)) { None } else { unknown() };
    };
    let mut words = Words(&tokens);
    if is_harmless(words) {
        return None;
    }
    let verb = words.name()?.to_ascii_uppercase();
    let replaces = words.take("OR") && words.take("REPLACE");
    let drops_duplicates = verb == "ALTER" && words.is_at("ONLINE IGNORE") && has(words, "IGNORE");
    let is_unique = words.is_at("UNIQUE");
    while words.take("ONLINE IGNORE UNIQUE NO_WRITE_TO_BINLOG LOCAL") {}
    let replaced = |affected, what: &str| {
        Some(Notice::Replaced(affected, format!("the source has run {what}")))
    };
    let is_of_table = words.take("TABLE TABLES");
    match &*verb {
        "TRUNCATE" => Some(Notice::Truncated(named(Vec::from_iter(words.table_name())))),
        "REPAIR" => replaced(
            named(words.items().iter_mut().filter_map(Words::table_name).collect()),
            "REPAIR TABLE",
        ),
        "CREATE" if is_of_table && !replaces => replaced(Affected::Ids(Vec::new()), "CREATE TABLE"),
        "CREATE" if is_of_table => {
            replaced(named(Vec::from_iter(words.table_name())), "CREATE OR REPLACE TABLE")
        }
        "CREATE" | "DROP" if words.take("INDEX") => {
            while !words.0.is_empty() && !words.take("ON") {
                words.0 = &words.0[1..];
            }
            let adds_plain_indexes = verb == "CREATE" && !replaces && !is_unique;
            let statement = Statement { adds_plain_indexes, ..Statement::default() };
            Some(Notice::Altered(named(Vec::from_iter(words.table_name())), statement.into()))
        }
        "CREATE" | "ALTER" | "DROP" if words.take("DATABASE SCHEMA") => {
            let name = words.table_name().filter(|_| verb == "DROP" || replaces)?;
            replaced(Affected::Database(name.table, case), "DROP DATABASE")
        }
        "ALTER" | "DROP" | "RENAME" if is_of_table => {
            let Some(mut statement) = ddl::parse(&sql, Dialect::Canal) else { return unknown() };
            let mut names = statement.tables.clone();
            names.extend(words.table_name());
            words.skip_wait();
            // A partition can be swapped with another table, or made into one.
            let clauses = words.items();
            statement.adds_plain_indexes =
                verb == "ALTER" && clauses.iter().copied().all(adds_plain_index);
            let moves_rows = |own: &Words| {
                own.is_at("EXCHANGE") || own.is_at("CONVERT") && has(*own, "PARTITION")
            };
            match &statement.unlogged_change {
                _ if clauses.iter().any(moves_rows) => {
                    while !words.0.is_empty() && !words.take("TABLE") {
                        words.0 = &words.0[1..];
                    }
                    names.extend(words.table_name());
                    replaced(named(names), "a statement that moves a partition")
                }
                Some(what) => replaced(named(names), what),
                None if drops_duplicates => replaced(named(names), "ALTER IGNORE TABLE"),
                None => Some(Notice::Altered(named(names), statement)),
            }
        }
        _ => unknown(),
    }
}

/// Also holds for the clauses that only say how to do that.
fn adds_plain_index(mut clause: Words) -> bool {
    !has(clause, "PARTITION PARTITIONING")
        && (clause.is_at("ALGORITHM LOCK") || clause.take("ADD") && clause.is_at("INDEX KEY"))
}

/// All that could be a table's name in a statement that is not understood.
fn possible_names(sql: &str) -> Vec<TableName> {
    let words =
        sql.split(|own: char| own.is_ascii() && !own.is_alphanumeric() && !"_$".contains(own));
    let mut names = BTreeSet::from_iter(words.chain(sql.split(['`', '"'])));
    // Only a token has a name whose own quotes are doubled.
    let tokens = ddl::tokens(sql).unwrap_or_default();
    names.extend(tokens.iter().filter_map(|token| match token {
        Token::Word(word) => Some(word.value.as_str()),
        Token::DoubleQuotedString(name) => Some(name.as_str()),
        _ => None,
    }));
    names.into_iter().map(|name| TableName { database: None, table: name.to_owned() }).collect()
}

fn has(words: Words, keyword: &str) -> bool {
    (0..words.0.len()).any(|start| Words(&words.0[start..]).is_at(keyword))
}

fn is_harmless(mut words: Words) -> bool {
    if words.0.is_empty() || words.is_at(HARMLESS) {
        return true;
    }
    if words.take("SET") {
        return words.is_at("PASSWORD DEFAULT");
    }
    let is_of_object = words.take("CREATE ALTER DROP RENAME");
    while words.take("OR REPLACE") {}
    is_of_object && words.is_at(OTHER_OBJECTS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdc::SourceName;
    use crate::cdc::database::Shape;

    fn effect_on_t(sql: &str, case: LetterCase) -> &'static str {
        let shape = Shape {
            name: SourceName([Some("shop".into()), None, Some("t".into())]),
            ..Shape::default()
        };
        match notice(sql, "shop", case) {
            Some(Notice::Truncated(own)) if own.includes(&shape) => "truncated",
            Some(Notice::Altered(own, _)) if own.includes(&shape) => "altered",
            Some(Notice::Replaced(own, _)) if own.includes(&shape) => "replaced",
            Some(Notice::Unlogged(own, _)) if own.includes(&shape) => "unlogged",
            _ => "",
        }
    }

    #[test]
    fn each_statement_concerns_the_right_tables() {
        for (sql, effect) in [
            ("truncate t", "truncated"),
            ("TRUNCATE TABLE other.t", ""),
            ("/* x */ ALTER TABLE `shop`.`t` ADD c INT", "altered"),
            ("/*!40000 ALTER TABLE t DISABLE KEYS */", "altered"),
            ("SET STATEMENT a=1 FOR ALTER IGNORE TABLE t ADD UNIQUE (c)", "replaced"),
            ("ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4", "altered"),
            ("ALTER TABLE p EXCHANGE PARTITION a WITH TABLE t", "replaced"),
            ("ALTER TABLE t TRUNCATE PARTITION a", "replaced"),
            ("ALTER TABLE u RENAME TO t", "replaced"),
            ("rename /* gh-ost */ table t to _t_del, _t_gho to t", "replaced"),
            ("DROP TABLE IF EXISTS `u`,`t` /* generated by server */", "replaced"),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", ""),
            ("CREATE TABLE IF NOT EXISTS t (a INT)", ""),
            ("CREATE UNIQUE INDEX i ON t (a)", "altered"),
            ("CREATE DEFINER=`a`@`%` TRIGGER x AFTER INSERT ON t FOR EACH ROW SET @a = 1", ""),
            ("DROP DATABASE IF EXISTS shop", "replaced"),
            ("CREATE DATABASE IF NOT EXISTS shop", ""),
            ("GRANT SELECT ON shop.t TO 'it\\'s", ""),
            ("UPDATE t SET a = 1", "unlogged"),
            ("UPDATE shop.u SET a = 1", ""),
            ("ALTER TABLE t COMMENT 'c:\\'", "unlogged"),
            ("ALTER TABLE u COMMENT 'c:\\'", ""),
            ("TRUNCATE shop.2024_orders", ""),
            ("DROP DATABASE t", ""),
            ("ALTER TABLE p NOWAIT EXCHANGE PARTITION a WITH TABLE t", "replaced"),
        ] {
            assert_eq!(effect_on_t(sql, LetterCase::Significant), effect, "{sql}");
        }
    }

    #[test]
    fn only_plain_indexes_are_known_to_keep_the_order_of_rows() {
        for (sql, expected) in [
            ("CREATE INDEX i ON t (a)", true),
            ("ALTER TABLE t ADD KEY (a, b), ADD INDEX i (c), ALGORITHM = INPLACE", true),
            ("CREATE UNIQUE INDEX i ON t (a)", false),
            ("DROP INDEX i ON t", false),
            ("ALTER TABLE t ADD INDEX (a), DROP INDEX b", false),
            ("ALTER TABLE t ADD UNIQUE KEY (a)", false),
            ("ALTER TABLE t ADD INDEX (a) PARTITION BY HASH (a)", false),
            ("ALTER TABLE t ORDER BY a", false),
        ] {
            let Some(Notice::Altered(_, own)) = notice(sql, "shop", LetterCase::Significant) else {
                panic!("{sql}");
            };
            assert_eq!(own.adds_plain_indexes, expected, "{sql}");
        }
    }

    #[test]
    fn letter_case_counts_as_on_the_server() {
        for sql in ["TRUNCATE T", "TRUNCATE SHOP.t", "UPDATE T SET a = 1", "DROP DATABASE Shop"] {
            assert_eq!(effect_on_t(sql, LetterCase::Significant), "", "{sql}");
            assert_ne!(effect_on_t(sql, LetterCase::Ignored), "", "{sql}");
        }
    }
}
