//! The block `source` of the types `postgres` and `mysql`, which has the keys of Flink CDC.

use alluvium_core::{Error, Result};
use regex::Regex;

use super::block::Block;
use super::tables::TABLE_KEYS;
use crate::JobDescription;
use crate::cdc::OnBadValue;
use crate::cdc::database::{DatabaseAddress, Engine, Point};
use crate::cdc::mirror::StartMode;
use crate::cdc::rules::RulesText;

pub(super) const KEYS: &str = "type name hostname port username password tables tables.exclude metadata.list \
    primary-key partition-by create overwrite accept-unlogged assume-committed until-end commit-interval \
    commit-rows metrics-address jdbc.properties. debezium. scan.startup.mode schema-change.enabled \
    scan.newly-added-table.enabled scan.binlog.newly-added-table.enabled";
const POSTGRES_KEYS: &str = "slot.name decoding.plugin.name table-id.include-database";
const MYSQL_KEYS: &str = "server-id treat-tinyint1-as-boolean.enabled use.legacy.json.format \
    include-comments.enabled scan.startup.timestamp-millis scan.startup.specific-offset.file \
    scan.startup.specific-offset.pos scan.startup.specific-offset.gtid-set";
const TINYINT_KEY: &str = "treat-tinyint1-as-boolean.enabled";
/// These steer Flink's readers, and change no row. Instants are read in UTC, whatever the server's zone.
const IGNORED_KEYS: &str = "server-time-zone scan.incremental. scan.snapshot.fetch.size connect. \
    connection.pool.size heartbeat.interval chunk-meta.group.size chunk-key. \
    scan.lsn-commit.checkpoints-num-delay scan.parse.online.schema.changes.enabled";
/// The same for the keys under `debezium.`. One that ends with a dot stands for all that start so.
const IGNORED_DEBEZIUM_KEYS: &str = "snapshot.locking.mode snapshot.lock.timeout.ms snapshot.fetch.size \
    snapshot.max.threads snapshot.delay.ms min.row.count.to.stream.results max.batch.size max.queue.size \
    max.queue.size.in.bytes poll.interval.ms binlog.buffer.size connect. heartbeat.interval.ms \
    status.update.interval.ms plugin.name database.history. schema.history.internal. database.serverTimezone \
    database.connectionTimeZone database.allowPublicKeyRetrieval database.tcpKeepAlive";
/// Each key, with the value that has no effect and what happens instead. No row's meaning depends on them.
const UNHEEDED_VALUES: [(&str, bool, &str); 4] = [
    ("scan.newly-added-table.enabled", false, "every table that `tables` selects is taken"),
    ("scan.binlog.newly-added-table.enabled", false, "every table that `tables` selects is taken"),
    ("use.legacy.json.format", true, "JSON is printed as the server does, with spaces"),
    ("include-comments.enabled", true, "comments are not copied"),
];

pub(super) fn read(source: Block, engine: Engine, job: &mut JobDescription) -> Result<()> {
    let is_postgres = engine == Engine::Postgres;
    source.check_keys(&[
        KEYS,
        TABLE_KEYS,
        if is_postgres { POSTGRES_KEYS } else { MYSQL_KEYS },
        IGNORED_KEYS,
    ])?;
    for (key, value, instead) in UNHEEDED_VALUES {
        if source.flag(key)? == Some(value) {
            tracing::warn!("`{key}: {value}` has no effect: {instead}");
        }
    }
    let options = &mut job.database;
    for (key, entry) in source.under("debezium.") {
        let is_ignored = |own: &str| own == key || own.ends_with('.') && key.starts_with(own);
        match key {
            "publication.name" if is_postgres => options.publication = Some(entry.text()?),
            _ if IGNORED_DEBEZIUM_KEYS.split(' ').any(is_ignored) => {}
            "decimal.handling.mode"
            | "bigint.unsigned.handling.mode"
            | "binary.handling.mode"
            | "time.precision.mode" => {
                return entry
                    .refuse("Debezium is not used; give a column another type under `column`");
            }
            _ => {
                return entry.refuse(
                    "Debezium is not used, and this key may change the rows; leave it out",
                );
            }
        }
    }
    options.slot = source.text("slot.name")?;
    options.accept_unlogged = source.names("accept-unlogged")?.unwrap_or_default();
    let own = &mut options.of_file;
    let address = address(source, engine)?;
    own.start = start_mode(source, engine)?;
    own.server_id = source.read("server-id", |text| {
        let first = text.split('-').next().and_then(|own| own.trim().parse().ok());
        first.filter(|&id| id > 0).ok_or_else(|| {
            Error::invalid_argument("expected a number, or a range such as 5400-5404")
        })
    })?;
    let has_boolean_tinyints = source.flag(TINYINT_KEY)?;
    if has_boolean_tinyints
        .zip(address.has_boolean_tinyints)
        .is_some_and(|(own, other)| own != other)
    {
        return source
            .require(TINYINT_KEY)?
            .refuse("`jdbc.properties.tinyInt1isBit` says otherwise; keep one of them");
    }
    own.has_boolean_tinyints = !is_postgres && has_boolean_tinyints.unwrap_or(true);
    if address.nulls_zero_dates {
        job.changes.invalid_dates = OnBadValue::Null;
    }
    own.address = Some(address);
    own.omits_database = is_postgres && !source.flag("table-id.include-database")?.unwrap_or(false);
    job.commits.overwrite = source.flag("overwrite")?.unwrap_or(false);
    Ok(())
}

fn address(source: Block, engine: Engine) -> Result<DatabaseAddress> {
    let [host, user] = [source.require("hostname")?.text()?, source.require("username")?.text()?];
    let mut address = DatabaseAddress::new(engine, host, source.number("port")?, user);
    address.password = source.text("password")?;
    for (key, entry) in source.under("jdbc.properties.") {
        address.set(key, &entry.text()?).map_err(|error| entry.placed(error))?;
    }
    let tables = source.require("tables")?;
    if engine == Engine::Postgres {
        let names = tables.names()?;
        let database = |name: &String| match Vec::from_iter(name.replace(r"\.", "_").split('.'))[..]
        {
            [database, _, _] => Some(database.to_owned()),
            _ => None,
        };
        address.database = names.first().and_then(database);
        if address.database.is_none()
            || names.iter().filter_map(database).any(|own| Some(own) != address.database)
        {
            return tables.refuse(
                r"expected DATABASE.SCHEMA.TABLE, with one database for all, as in shop.public.\.*",
            );
        }
    }
    Ok(address)
}

fn start_mode(source: Block, engine: Engine) -> Result<StartMode> {
    const OFFSET: &str = "scan.startup.specific-offset.";
    let Some(entry) = source.get("scan.startup.mode") else { return Ok(StartMode::Copy) };
    let required = |key: &str| {
        source.require(key)?.read(|text| text.parse::<u64>().map_err(Error::invalid_argument))
    };
    Ok(match (&*entry.text()?.to_lowercase(), engine) {
        ("initial", _) => StartMode::Copy,
        ("snapshot", _) => StartMode::CopyOnly,
        ("latest-offset", _) => StartMode::Latest,
        ("earliest-offset", Engine::Mysql) => StartMode::Earliest,
        ("timestamp", Engine::Mysql) => {
            StartMode::Time(required("scan.startup.timestamp-millis")? as i64)
        }
        ("specific-offset", Engine::Mysql) => {
            let point = match source.read(&format!("{OFFSET}gtid-set"), Point::of_gtids)? {
                Some(set) => set,
                None => Point::File {
                    name: source.require(&format!("{OFFSET}file"))?.text()?,
                    offset: required(&format!("{OFFSET}pos"))?,
                },
            };
            StartMode::At(point.into())
        }
        (_, Engine::Postgres) => {
            return entry.refuse("expected initial, snapshot or latest-offset");
        }
        (_, Engine::Mysql) => {
            return entry.refuse("expected initial, snapshot, latest-offset, earliest-offset, specific-offset or timestamp");
        }
    })
}

/// Where rules know a table without its database, a pattern that has one is to mean the same.
pub(super) fn drop_database(rules: &mut RulesText, job: &JobDescription) -> Result<()> {
    let options = &job.database.of_file;
    let database = options.address.as_ref().and_then(|own| own.database.as_deref());
    let Some(database) = database.filter(|_| options.omits_database) else { return Ok(()) };
    let first_of_three =
        format!(r"(?i)(^|,)\s*(?:{}|\\\.[*+])\.((?:[^.,\\]|\\.)+\.)", regex::escape(database));
    let first_of_three = Regex::new(&first_of_three).map_err(Error::invalid_argument)?;
    let routes = rules.routes.iter_mut().map(|own| &mut own.source_table);
    let transforms = rules.transforms.iter_mut().map(|own| &mut own.source_table);
    for pattern in
        rules.tables.iter_mut().chain(&mut rules.excluded_tables).chain(routes).chain(transforms)
    {
        *pattern = first_of_three.replace_all(pattern, "$1$2").into_owned();
    }
    Ok(())
}
