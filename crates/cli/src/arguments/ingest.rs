use std::path::PathBuf;
use std::time::Duration;

use alluvium::{DataType, MissingColumns};
use alluvium_connectors::{DecimalEncoding, OnBadValue, OnTruncate, TimeUnit};
use alluvium_core::setting::interval;
use alluvium_core::wall_clock::Zone;
use alluvium_text::{CsvHeader, DateOrder, DecimalMark, Format, InputOptions, NumericDates};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};

use super::values::{column_type, partition};
use super::{Partition, Target};

#[derive(Debug, Args)]
pub(crate) struct IngestCommand {
    #[command(flatten)]
    pub target: Target,

    /// Files, directories (all files below them, in name order), - for standard input,
    /// kafka://HOST:PORT/TOPIC, postgres://USER@HOST:PORT/DATABASE or mysql://USER@HOST:PORT/DATABASE
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// Create the table from the input's columns if it is missing
    #[arg(long, help_heading = "Table")]
    pub create: bool,

    /// The columns that identify a row. Without them rows are only appended, unless change
    /// events name the key
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Table")]
    pub primary_key: Vec<String>,

    /// The columns that split the table into directories
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Table")]
    pub partition_by: Vec<String>,

    /// Choose a column's type, as in 'amount=DECIMAL(12, 2)' [default: inferred from the input]
    #[arg(long = "column", value_name = "NAME=TYPE", value_parser = column_type, help_heading = "Table")]
    pub column_types: Vec<(String, DataType)>,

    #[command(flatten)]
    pub input: InputFlags,

    /// What to do with a column that the input lacks: keep its stored values, or null to erase them
    /// [default: stop if CSV or Parquet would erase any]
    #[arg(long, value_name = "POLICY", help_heading = "Input")]
    pub missing_columns: Option<MissingColumns>,

    /// Append each bad record to this file, with its place and the reason, instead of stopping
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub dead_letter: Option<PathBuf>,

    /// Name the job. Running it again resumes after its last commit, so each row is written exactly
    /// once. A Kafka job without --start is named after its topics and table by default
    #[arg(long, value_name = "ID", help_heading = "Commits")]
    pub job: Option<String>,

    /// Say whether the job's last commit is in the table. Use it only when an error asks for it
    #[arg(long, value_name = "true|false", help_heading = "Commits")]
    pub assume_committed: Option<bool>,

    /// Resume in a file that you have repaired. Its committed rows must be unchanged
    #[arg(long, requires = "job", help_heading = "Commits")]
    pub resume_repaired: bool,

    /// Read a file that looks like a copy of one that the job has read. Use it only when an error
    /// asks for it
    #[arg(long, requires = "job", help_heading = "Commits")]
    pub assume_new: bool,

    /// Commit after each file [default: one commit at the end, or every 10s from Kafka or a database]
    #[arg(long, help_heading = "Commits")]
    pub commit_per_file: bool,

    /// Commit after every N rows
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..), help_heading = "Commits")]
    pub commit_rows: Option<usize>,

    /// Commit this often, as in 10s. Stopping a job that reads a pipe then commits what it has read
    #[arg(long, value_name = "TIME", value_parser = interval, help_heading = "Commits")]
    pub commit_interval: Option<Duration>,

    /// Replace the partitions that the input has rows for, or a table without partitions. From a
    /// database, let a copy replace rows that the job has not written
    #[arg(long, help_heading = "Commits")]
    pub overwrite: bool,

    /// Overwrite exactly the partitions with these values, even if the input has no rows for them
    #[arg(long, value_name = "A=1,B=2", value_parser = partition, requires = "overwrite", help_heading = "Commits")]
    pub partition: Option<Partition>,

    /// The number of writer tasks [default: sink.parallelism, or one per core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub parallelism: Option<usize>,

    /// Print the table's first rows afterwards
    #[arg(long, conflicts_with = "json")]
    pub show: bool,

    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,

    /// Serve Prometheus metrics there, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_address: Option<String>,

    /// Stop once the table has what Kafka or the database has now [default: wait for more until you
    /// stop it]
    #[arg(long, help_heading = "Commits")]
    pub until_end: bool,

    /// Take these source tables although the log omits some of their changes, as in 'shop.order*'
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Databases")]
    pub accept_unlogged: Vec<String>,

    /// PostgreSQL's replication slot [default: one that is named after the job]
    #[arg(long, value_name = "NAME", help_heading = "Databases")]
    pub slot: Option<String>,

    /// PostgreSQL's publication [default: one that is named after the slot]
    #[arg(long, value_name = "NAME", help_heading = "Databases")]
    pub publication: Option<String>,

    #[command(flatten)]
    pub changes: ChangeFlags,

    #[cfg(feature = "kafka")]
    #[command(flatten)]
    pub kafka: KafkaFlags,
}

// How to read a file of rows. Clap would take a doc comment for the command's help.
#[derive(Debug, Args)]
pub(crate) struct InputFlags {
    /// The inputs' format [default: by extension]
    #[arg(long, help_heading = "Input")]
    pub format: Option<InputFormat>,

    /// The character between CSV fields, or 'tab' [default: from the header]
    #[arg(long, value_name = "CHAR", value_parser = InputOptions::parse_delimiter, help_heading = "Input")]
    pub delimiter: Option<u8>,

    /// Skip this many lines at the start of each text file
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Input")]
    pub skip_lines: u64,

    /// The first line of CSV names the columns, even if it looks like a row
    #[arg(long, help_heading = "Input")]
    pub header: bool,

    /// CSV has no header: its fields are the table's columns in order, or column1, column2, ...
    #[arg(long, conflicts_with = "header", help_heading = "Input")]
    pub no_header: bool,

    /// The columns of CSV that has no header
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        conflicts_with = "header",
        help_heading = "Input"
    )]
    pub column_names: Vec<String>,

    /// Skip this many lines below a CSV header, such as a row of units
    #[arg(long, value_name = "N", conflicts_with_all = ["no_header", "column_names"], help_heading = "Input")]
    pub skip_after_header: Option<usize>,

    /// Skip this many lines at the end of each CSV file, such as a row of totals
    #[arg(long, value_name = "N", help_heading = "Input")]
    pub skip_footer: Option<usize>,

    /// Skip CSV rows whose fields are all empty [default: load them as nulls, if the table allows]
    #[arg(long, help_heading = "Input")]
    pub skip_blank_rows: bool,

    /// How CSV escapes a quote inside a quoted field: quote for "", or backslash for \" [default: quote]
    #[arg(long, value_name = "KIND", value_parser = InputOptions::parse_escape, help_heading = "Input")]
    pub escape: Option<bool>,

    /// Read this CSV text as null, such as NA. An empty field always is
    #[arg(long, value_name = "TEXT", help_heading = "Input")]
    pub null: Option<String>,

    /// The encoding of text that is not UTF-8 and has no byte-order mark, as in windows-1252
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub encoding: Option<String>,

    /// The decimal mark of CSV numbers: point or comma [default: as the column's values show]
    #[arg(long, value_name = "MARK", help_heading = "Input")]
    pub decimal_mark: Option<DecimalMark>,

    /// How to read a date such as 02/03/2026: dmy or mdy [default: as the column's values show]
    #[arg(long, value_name = "ORDER", help_heading = "Input")]
    pub date_order: Option<DateOrder>,

    /// What a number means in a date column: yyyymmdd, excel, seconds, millis or micros
    #[arg(long, value_name = "UNIT", help_heading = "Input")]
    pub numeric_dates: Option<NumericDates>,
}

impl InputFlags {
    pub(crate) fn options(&self) -> InputOptions {
        InputOptions {
            format: self.format.map(|format| match format {
                InputFormat::Parquet => Format::Parquet,
                InputFormat::Csv => Format::Csv,
                InputFormat::Jsonl => Format::JsonLines,
                InputFormat::DebeziumJson => Format::DebeziumJson,
                InputFormat::CanalJson => Format::CanalJson,
                InputFormat::MaxwellJson => Format::MaxwellJson,
                InputFormat::DebeziumAvro => Format::DebeziumAvro,
                InputFormat::Avro => Format::Avro,
            }),
            delimiter: self.delimiter,
            skip_line_count: self.skip_lines,
            header: self.header(),
            skip_after_header_count: self.skip_after_header,
            skip_footer_count: self.skip_footer,
            skips_blank_rows: self.skip_blank_rows,
            has_backslash_escapes: self.escape.unwrap_or(false),
            null_text: self.null.clone(),
            encoding: self.encoding.clone(),
            decimal_mark: self.decimal_mark,
            date_order: self.date_order,
            numeric_dates: self.numeric_dates,
            ..InputOptions::default()
        }
    }

    fn header(&self) -> CsvHeader {
        if !self.column_names.is_empty() {
            CsvHeader::Given(self.column_names.clone())
        } else if self.no_header {
            CsvHeader::Absent
        } else if self.header {
            CsvHeader::Present
        } else {
            CsvHeader::Expected
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Change events")]
pub(crate) struct ChangeFlags {
    /// Take only these source tables, as in 'shop.order*'. To give each its own table, put
    /// {database}, {schema} or {table} in TABLE
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub source_table: Vec<String>,

    /// The source table's primary key, or '' if it has none [default: as its messages say]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub source_key: Option<Vec<String>>,

    /// Trust every value of an event's old row, as PostgreSQL's REPLICA IDENTITY FULL allows
    /// [default: trust only its key, unless the database always logs whole rows, as MySQL does]
    #[arg(long)]
    pub whole_old_rows: bool,

    /// The time zone of the source, as in Asia/Shanghai. It converts times without an offset for
    /// columns WITH LOCAL TIME ZONE
    #[arg(long, value_name = "ZONE")]
    pub source_time_zone: Option<Zone>,

    /// What to do when a source table is truncated: fail, apply or ignore [default: apply for a
    /// database, and otherwise fail]
    #[arg(long, value_name = "POLICY")]
    pub on_truncate: Option<OnTruncate>,

    /// What to do with a date or time that Paimon cannot store, such as 0000-00-00: fail or null
    #[arg(long, value_name = "POLICY", default_value = "fail")]
    pub invalid_dates: OnBadValue,

    /// The messages are plain rows, as from Debezium's ExtractNewRecordState.
    /// The field __deleted or a tombstone marks a delete
    #[arg(long)]
    pub flattened: bool,

    /// How Debezium's events without a schema write decimals: base64 or text [default: whichever fits]
    #[arg(long, value_name = "FORM")]
    pub decimal_encoding: Option<DecimalEncoding>,

    /// How Debezium's events without a schema count time: millis, micros or nanos [default: by the
    /// column's precision]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,

    /// The text that Debezium sends for a large value that an update leaves alone [default:
    /// __debezium_unavailable_value]
    #[arg(long, value_name = "TEXT")]
    pub unavailable_value: Option<String>,

    /// What to do when an event leaves a value out, and the table has no earlier row to take it
    /// from: fail or null
    #[arg(long, value_name = "POLICY", default_value = "fail")]
    pub lost_values: OnBadValue,
}

#[cfg(feature = "kafka")]
#[derive(Debug, Args)]
#[command(next_help_heading = "Kafka")]
pub(crate) struct KafkaFlags {
    /// Where a new job starts: earliest, latest, a time, or group for the consumer group's offsets
    /// [default: earliest]
    #[arg(long, value_name = "WHERE")]
    pub start: Option<alluvium_connectors::KafkaStart>,

    /// The schema registry of Avro messages. Put its login in --kafka-config
    #[arg(long, value_name = "URL")]
    pub schema_registry: Option<String>,

    #[command(flatten)]
    pub client: KafkaClient,
}

#[cfg(feature = "kafka")]
#[derive(Debug, Args)]
pub(crate) struct KafkaClient {
    /// A property of librdkafka, such as security.protocol=SASL_SSL
    #[arg(long = "kafka", value_name = "KEY=VALUE", help_heading = "Kafka")]
    pairs: Vec<String>,

    /// A file of such properties, which keeps passwords off the command line
    #[arg(long, value_name = "FILE", help_heading = "Kafka")]
    pub kafka_config: Option<PathBuf>,
}

#[cfg(feature = "kafka")]
impl KafkaClient {
    pub(crate) fn is_given(&self) -> bool {
        !self.pairs.is_empty() || self.kafka_config.is_some()
    }

    /// The properties on the command line, without the file's.
    pub(crate) fn given_properties(
        &self,
    ) -> alluvium::Result<alluvium_connectors::KafkaProperties> {
        let mut properties = alluvium_connectors::KafkaProperties::default();
        for pair in &self.pairs {
            properties.add(pair)?;
        }
        Ok(properties)
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum InputFormat {
    Parquet,
    Csv,
    Jsonl,
    DebeziumJson,
    CanalJson,
    MaxwellJson,
    DebeziumAvro,
    Avro,
}
