//! The server's settings, and the positions of its log.
//!
//! A transaction is written to the log before readers see it. So the log's end has all that they see,
//! but a copy must start from a point that is known to be *visible*.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};

use super::literal;
use crate::cdc::database::{LetterCase, Point, gap};
use alluvium_database::cursor::malformed;
use alluvium_database::mysql::Connection;

pub(super) const START_SNAPSHOT: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
/// How long to wait for the commits that are under way.
pub(super) const COMMIT_PATIENCE: Duration = Duration::from_secs(1);

/// What a job's positions are made of. It is chosen when the job is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Positions {
    Files,
    Gtids,
    Domains,
}

pub(super) fn account(connection: &mut Connection) -> Result<String> {
    let name = connection.texts("SELECT CURRENT_USER()")?.concat().concat();
    let (user, host) = name.rsplit_once('@').unwrap_or((&name, "%"));
    Ok(format!("{}@{}", literal(user), literal(host)))
}

pub(super) fn identity(connection: &mut Connection) -> Result<String> {
    connection.variable(if connection.is_mariadb { "server_id" } else { "server_uuid" })
}

pub(super) fn letter_case(connection: &mut Connection) -> Result<LetterCase> {
    let is_significant = connection.variable("lower_case_table_names")? == "0";
    Ok(if is_significant { LetterCase::Significant } else { LetterCase::Ignored })
}

pub(super) fn check(connection: &mut Connection) -> Result<Vec<String>> {
    let variables = connection.select::<(String, Option<String>)>(
        "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name LIKE 'log%'",
    )?;
    let variables = BTreeMap::from_iter(
        variables.into_iter().map(|(name, value)| (name, value.unwrap_or_default())),
    );
    let differs =
        |name: &str, wanted: &str| variables.get(name).is_some_and(|value| value != wanted);
    let mut problems = Vec::new();
    if differs("log_bin", "ON") {
        problems.push(
            "the server writes no log; add log-bin to its options, and restart it".to_owned(),
        );
    }
    let scope = if connection.is_mariadb { "GLOBAL" } else { "PERSIST" };
    for (name, wanted) in
        [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")]
    {
        if differs(name, wanted) {
            problems.push(format!(
                "{name} must be '{wanted}'; run this, and let the application connect anew: SET {scope} {name} = '{wanted}';"
            ));
        }
    }
    let account = account(connection)?;
    let monitor = if connection.is_mariadb { "BINLOG MONITOR" } else { "REPLICATION CLIENT" };
    let grants = connection.texts("SHOW GRANTS")?.concat();
    let has = |right: &str| {
        let rights = grants.iter().filter_map(|own| Some(own.split_once(" ON *.* TO ")?.0));
        rights.into_iter().any(|own| own.contains(right) || own.contains("ALL PRIVILEGES"))
    };
    let lacking =
        Vec::from_iter(["REPLICATION SLAVE", monitor].into_iter().filter(|right| !has(right)));
    if !lacking.is_empty() {
        problems.push(format!(
            "the user may not read the log; run: GRANT {} ON *.* TO {account};",
            lacking.join(", ")
        ));
    } else if differs("log_slave_updates", "ON") || differs("log_replica_updates", "ON") {
        // MariaDB shows its sources only with one more right, and its position to anyone.
        let is_replica = if connection.is_mariadb {
            !connection.variable("gtid_slave_pos")?.is_empty()
        } else {
            !connection.texts("SHOW REPLICA STATUS")?.is_empty()
        };
        problems.extend(is_replica.then(|| {
            "the server is a replica that does not log what it applies; add log-slave-updates to its options, \
             and restart it"
                .to_owned()
        }));
    }
    Ok(problems)
}

/// The current file, its length, and the databases that are logged and that are not.
fn status(connection: &mut Connection) -> Result<Vec<String>> {
    let is_new = !connection.is_mariadb && connection.inner.server_version() >= (8, 2, 0);
    Ok(connection
        .texts(if is_new { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?
        .concat())
}

/// A user who may not ask is told so by [`check`].
pub(super) fn logged_databases(
    connection: &mut Connection,
) -> Result<impl Fn(&str) -> bool + use<>> {
    let status = status(connection)
        .or_else(|error| if error.is_transient() { Err(error) } else { Ok(Vec::new()) })?;
    Ok(move |database: &str| {
        let lists = |list: &String| list.split(',').any(|own| own == database);
        match &status[..] {
            [_, _, only, ..] if !only.is_empty() => lists(only),
            [_, _, _, ignored, ..] => !lists(ignored),
            _ => true,
        }
    })
}

pub(super) fn in_file(name: &str, offset: &str) -> Result<Point> {
    let offset = offset.parse().map_err(|_| malformed("the log has no position"))?;
    Ok(Point::File { name: name.to_owned(), offset })
}

pub(super) fn end_of_file(connection: &mut Connection) -> Result<Point> {
    match &status(connection)?[..] {
        [name, offset, ..] => in_file(name, offset),
        _ => Err(Error::unsupported("the server writes no log")),
    }
}

/// By name, the end of each file that the server still has.
pub(super) fn files(connection: &mut Connection) -> Result<Vec<(String, u64)>> {
    let file = |row: Vec<String>| Some((row.first()?.clone(), row.get(1)?.parse().ok()?));
    Ok(connection.texts("SHOW BINARY LOGS")?.into_iter().filter_map(file).collect())
}

fn domains(text: &str) -> Result<Point> {
    let gtid = |text: &str| {
        let [domain, server, number] = Vec::from_iter(text.trim().split('-'))[..] else {
            return None;
        };
        Some((domain.parse().ok()?, (number.parse().ok()?, server.parse().ok()?)))
    };
    let all = text.split(',').filter(|own| !own.is_empty()).map(gtid).collect::<Option<_>>();
    all.map(Point::Domains).ok_or_else(|| malformed("a position is no GTID"))
}

/// The transactions before one of MariaDB's files.
pub(super) fn start_in_mariadb(connection: &mut Connection, file: &str) -> Result<Point> {
    domains(
        &connection
            .texts(&format!("SELECT BINLOG_GTID_POS({}, 4)", literal(file)))?
            .concat()
            .concat(),
    )
}

fn executed(connection: &mut Connection) -> Result<Point> {
    Point::of_gtids(&connection.variable("gtid_executed")?)
}

/// The transactions that have a GTID and are not yet among the executed ones, as in `UUID:7#THREAD`.
fn committing(connection: &mut Connection) -> Result<Point> {
    let text = connection.variable("gtid_owned")?;
    let parts = text.split('#').enumerate();
    let parts = parts.map(|(index, part)| {
        part.trim_start_matches(|own: char| index > 0 && own.is_ascii_digit())
    });
    Point::of_gtids(&String::from_iter(parts))
}

impl Positions {
    pub(super) fn of(point: &Point) -> Result<Self> {
        match point {
            Point::File { .. } => Ok(Self::Files),
            Point::Gtids(_) => Ok(Self::Gtids),
            Point::Domains(_) => Ok(Self::Domains),
            Point::Lsn(_) => Err(Error::invalid_argument("the job's position is not one of MySQL")),
        }
    }

    pub(super) fn best(connection: &mut Connection) -> Result<Self> {
        if connection.is_mariadb {
            return Ok(Self::Domains);
        }
        Ok(if connection.variable("gtid_mode")? == "ON" { Self::Gtids } else { Self::Files })
    }

    /// It has all that readers see.
    pub(super) fn end(self, connection: &mut Connection) -> Result<Point> {
        match self {
            Self::Files => end_of_file(connection),
            Self::Domains => domains(&connection.variable("gtid_binlog_pos")?),
            Self::Gtids => {
                let committing = committing(connection)?;
                let deadline = Instant::now() + COMMIT_PATIENCE;
                loop {
                    let executed = executed(connection)?;
                    if executed.covers(&committing) || Instant::now() > deadline {
                        return Ok(executed);
                    }
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        }
    }

    /// Readers see all that it has.
    pub(super) fn visible(self, connection: &mut Connection) -> Result<Point> {
        if connection.is_mariadb {
            let point = self.start_snapshot_in_mariadb(connection)?;
            return connection.run("COMMIT").map(|()| point);
        }
        let deadline = Instant::now() + COMMIT_PATIENCE;
        while Instant::now() < deadline {
            if let (point, 0) = self.nearly_visible(connection)? {
                return Ok(point);
            }
        }
        // The server starts a file only when all of the last one is committed.
        in_file(&status(connection)?.into_iter().next().unwrap_or_default(), "4")
    }

    /// A point of MySQL, and how many of its transactions at most readers do not see yet.
    pub(super) fn nearly_visible(self, connection: &mut Connection) -> Result<(Point, usize)> {
        if self == Self::Gtids {
            return Ok((executed(connection)?, 0));
        }
        let end = end_of_file(connection)?;
        let anonymous =
            connection.texts("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")?;
        let anonymous = anonymous.concat().last().and_then(|count| count.parse::<usize>().ok());
        let anonymous = anonymous.ok_or_else(|| malformed("the server counts no commits"))?;
        Ok((end, anonymous + connection.variable("gtid_owned")?.matches('#').count()))
    }

    /// Returns the snapshot's exact point.
    pub(super) fn start_snapshot_in_mariadb(self, connection: &mut Connection) -> Result<Point> {
        connection.run(START_SNAPSHOT)?;
        let status = connection.texts("SHOW STATUS LIKE 'Binlog_snapshot_%'")?.concat();
        let [_, name, _, offset] = &status[..] else {
            return Err(malformed("a snapshot has no position"));
        };
        let point = in_file(name, offset)?;
        if self == Self::Files {
            return Ok(point);
        }
        let end = self.end(connection)?;
        if end_of_file(connection)? == point {
            return Ok(end);
        }
        // This reads the file up to there.
        let offset = offset.parse::<u64>().unwrap_or_default();
        domains(
            &connection
                .texts(&format!("SELECT BINLOG_GTID_POS({}, {offset})", literal(name)))?
                .concat()
                .concat(),
        )
    }

    /// Fails unless the server has the history up to `furthest`, and its log from `start` on.
    pub(super) fn verify(
        self,
        connection: &mut Connection,
        is_same_server: bool,
        [start, furthest]: [&Point; 2],
    ) -> Result<()> {
        let fits = self == Self::Files || connection.is_mariadb == (self == Self::Domains);
        // Only GTIDs mean the same on another server, and an empty set of them fits any.
        if !fits || !is_same_server && (self == Self::Files || furthest.to_string().is_empty()) {
            return Err(gap("this is another server than the job has read"));
        }
        let end = self.end(connection)?;
        if !end.covers(furthest) {
            return Err(gap(format!(
                "the job has read up to {furthest}, and this server has only {end}, as after a failover or a restore"
            )));
        }
        let is_purged = match start {
            Point::File { name, .. } => files(connection)?.iter().all(|(own, _)| own != name),
            Point::Gtids(_) => {
                !start.covers(&Point::of_gtids(&connection.variable("gtid_purged")?)?)
            }
            // MariaDB says so when its log is asked for.
            Point::Domains(_) | Point::Lsn(_) => false,
        };
        if is_purged {
            Err(gap(format!("the server has purged log that follows the job's position {start}")))
        } else {
            Ok(())
        }
    }

    pub(super) fn oldest(self, connection: &mut Connection) -> Result<Point> {
        let (name, _) = files(connection)?.into_iter().next().unwrap_or_default();
        match self {
            Self::Files => in_file(&name, "4"),
            Self::Gtids => Point::of_gtids(&connection.variable("gtid_purged")?),
            Self::Domains => start_in_mariadb(connection, &name),
        }
    }
}
