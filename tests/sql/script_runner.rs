use std::path::PathBuf;

use alluvium::{Catalog, Error};
use alluvium_sql::{Outcome, Session};
use alluvium_tests::batch;
use alluvium_text::{OutputFormat, write_rows};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use super::cells;

struct Database {
    session: Session,
    directory: PathBuf,
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, text: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        Ok(
            match self
                .session
                .run(&text.replace("@DIRECTORY@", self.directory.to_str().unwrap()))?
            {
                Outcome::Rows(rows) => DBOutput::Rows { types: Vec::new(), rows: cells(rows)? },
                Outcome::Written(written) => DBOutput::StatementComplete(written.row_count),
                _ => DBOutput::StatementComplete(0),
            },
        )
    }
}

fn run(name: &str) {
    let temporary = tempfile::tempdir().unwrap();
    let directory = temporary.path();
    let people = "\u{feff}id;zip;amount\r\n9007199254740993;00123;12.30\r\n2;NA;1\r\n";
    std::fs::write(directory.join("people.csv"), people).unwrap();
    let rows = batch([(1, "a"), (2, "a")]);
    let file = std::fs::File::create(directory.join("odd [name]*.parquet"));
    write_rows(file.unwrap(), OutputFormat::Parquet, &rows.schema(), [Ok(rows)].into_iter())
        .unwrap();

    let mut session = Session::new(Catalog::open(directory.join("warehouse")).unwrap()).unwrap();
    session.run("SET 'table.local-time-zone' = 'UTC'").unwrap();
    let mut runner = Runner::new(|| async {
        Ok(Database { session: session.clone(), directory: directory.into() })
    });
    let records =
        sqllogictest::parse_file(format!("{}/scripts/{name}.slt", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    let failures: Vec<_> = records
        .into_iter()
        .filter_map(|record| runner.run(record).err())
        .map(|error| error.to_string())
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! scripts {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            run(stringify!($name));
        }
    )*};
}

scripts!(definitions functions inserts merge_engines procedures queries revisions table_kinds tutorial);
