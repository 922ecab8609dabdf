use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::batch::PickedRows;
use alluvium_core::options::{
    Compression, FileFormat, FileIndexOptions, FileOptions, StatsMode, StatsOptions,
};
use alluvium_core::{
    BinaryRow, BucketId, DataFileMeta, Datum, Error, Field, FileSource, Result, RowKind,
    SimpleStats,
};
use alluvium_io::{PendingWrite, Upload};
use arrow::array::AsArray;
use arrow::datatypes::{Int8Type, Int64Type};

use super::formats;
use super::new_files::NewFiles;
use super::stats::{self, KEY_STATS_MODE};
use crate::codec::column_bounds::ColumnBounds;
use crate::codec::interface::{FileColumn, FileWriter, Lifetime, NewFile};
use crate::index::file_index::{self, FileIndexWriter};
use crate::{KeyRange, OrcValueRules, RecordLayout, TableLayout};

const KEY_FIELD_ID_BASE: i32 = 1_073_741_823;
/// Sizes are checked at least this many rows apart, unless the rows are large.
const MIN_STEP_ROW_COUNT: usize = 1024;
const MAX_MIN_STEP_SIZE_BYTES: usize = 1 << 20;

/// Writes records to files of the target size. If they have keys, those are sorted, and distinct
/// unless the files are a changelog.
pub struct RollingWriter {
    table: Arc<TableLayout>,
    options: FileOptions,
    stats: StatsOptions,
    level: u32,
    format: FileFormat,
    orc_rules: OrcValueRules,
    source: FileSource,
    index: FileIndexOptions,
    columns: Arc<[FileColumn]>,
    is_changelog: bool,
    /// The keys of the bucket's older files.
    older_keys: Vec<KeyRange>,
    open: Option<OpenFile>,
    finished: NewFiles,
}

struct OpenFile {
    name: String,
    writer: Box<dyn FileWriter>,
    row_count: u64,
    delete_row_count: u64,
    min_key: BinaryRow,
    max_key: BinaryRow,
    first_sequence_number: i64,
    /// Each with its column of the table.
    index: FileIndexWriter,
}

impl RollingWriter {
    /// For data files at this level, in the format and with the indexes that the options give it.
    pub fn new(
        table: &Arc<TableLayout>,
        bucket: &BucketId,
        level: u32,
        source: FileSource,
    ) -> Self {
        let options = table.options();
        let plain =
            Self::with_options(table, bucket, level, source, (&options.file, &options.stats));
        Self { index: options.file_index.clone(), ..plain }
    }

    /// Makes a writer for the changelog of rows that go to this level.
    pub fn for_changelog(table: &Arc<TableLayout>, bucket: &BucketId, level: u32) -> Self {
        let options = &table.options().changelog;
        let options = (&options.file, &options.stats);
        let plain = Self::with_options(table, bucket, level, FileSource::Append, options);
        Self { is_changelog: true, ..plain }
    }

    /// Tells it the keys of the bucket's older files. A file that overlaps one has to be merged with it
    /// on its way to the top level, so it is compressed in haste.
    #[must_use]
    pub fn above(self, older_keys: Vec<KeyRange>) -> Self {
        Self { older_keys, ..self }
    }

    fn with_options(
        table: &Arc<TableLayout>,
        bucket: &BucketId,
        level: u32,
        source: FileSource,
        (options, stats): (&FileOptions, &StatsOptions),
    ) -> Self {
        Self {
            table: table.clone(),
            level,
            source,
            format: options.format_at(level),
            options: options.clone(),
            stats: stats.clone(),
            orc_rules: OrcValueRules::new(table),
            index: FileIndexOptions::default(),
            columns: file_columns(table),
            is_changelog: false,
            older_keys: Vec::new(),
            open: None,
            finished: NewFiles { table: table.clone(), bucket: bucket.clone(), files: Vec::new() },
        }
    }

    /// Appends records in the table's full layout. Their keys follow all earlier ones.
    pub fn write(&mut self, rows: &PickedRows) -> Result<()> {
        self.leave_orc_if_lossy(rows)?;
        let mut start = 0;
        while start < rows.row_count() {
            let mut file = self.open.take().map_or_else(|| self.create_file(rows, start), Ok)?;
            let end =
                rows.row_count().min(start + self.step_row_count(&file, rows.row_size_bytes()));
            file.writer.write(rows, start..end)?;
            file.index.add(|column| rows.pieces(RecordLayout::FIRST_VALUE + column, start..end))?;
            file.row_count += (end - start) as u64;
            file.delete_row_count += count_retracts(rows, start..end)?;
            file.max_key = self.key_at(rows, end - 1)?;

            let options = &self.options;
            let is_full = file.writer.size_bytes() >= options.target_size_bytes
                || file.row_count >= options.target_row_count;
            self.open = Some(file);
            if is_full {
                self.roll()?;
            }
            start = end;
        }
        Ok(())
    }

    /// Whether the first of these records has a greater key than all that were written.
    pub fn is_followed_by(&self, rows: &PickedRows) -> Result<bool> {
        let of_finished = self.finished.files.last().map(|file| &file.max_key);
        let Some(last) = self.open.as_ref().map(|file| &file.max_key).or(of_finished) else {
            return Ok(true);
        };
        let types = self.table.record_layout().key_types();
        Ok(last.decode(&types)? < self.key_at(rows, 0)?.decode(&types)?)
    }

    /// Finishes the open file, if any, so that later records start another.
    pub fn roll(&mut self) -> Result<()> {
        let Some(mut file) = self.open.take() else { return Ok(()) };
        let index = std::mem::take(&mut file.index);
        // The last has had time to land, and its failure should not wait for the commit.
        self.table.wait_for_files(&self.finished.bucket, self.finished.files.last())?;
        let (mut meta, write) = self.describe(file)?;
        self.table.storage().detach(write);
        let indexed = self.store_index(&mut meta, index);
        self.finished.files.push(Arc::new(meta));
        indexed
    }

    /// Ends the open file, and hands over all that were written. Without rows there are none.
    pub fn finish(mut self) -> Result<NewFiles> {
        self.roll()?;
        Ok(self.finished)
    }

    fn store_index(&self, file: &mut DataFileMeta, index: FileIndexWriter) -> Result<()> {
        let Some(bytes) = index.finish(&self.table.schema().fields)? else { return Ok(()) };
        if bytes.len() as u64 <= self.index.max_embedded_size_bytes {
            file.embedded_index = Some(bytes);
            return Ok(());
        }
        let name = format!("{}{}", file.file_name, file_index::SUFFIX);
        let path = self.table.file_path(&self.finished.bucket, &name)?;
        file.extra_files.push(name);
        self.table.storage().write(&path, bytes)
    }

    /// Rows from files of another format have not passed ORC's rules. Failing would stop every
    /// later compaction, so they go to Parquet.
    fn leave_orc_if_lossy(&mut self, rows: &PickedRows) -> Result<()> {
        let values =
            |column: usize| rows.column(RecordLayout::FIRST_VALUE + column, 0..rows.row_count());
        if self.format == FileFormat::Orc
            && let Err(cause) = self.orc_rules.check(values)
        {
            tracing::warn!(
                "{} stays in Parquet: {cause}",
                self.table.bucket_label(&self.finished.bucket)
            );
            self.roll()?;
            self.format = FileFormat::Parquet;
        }
        Ok(())
    }

    fn create_file(&self, rows: &PickedRows, first_pick: usize) -> Result<OpenFile> {
        let table = &self.table;
        let options = &self.options;
        let format = self.format;
        let name = table.new_file_name(&options.name_prefix, &format!(".{format}"));
        let path = table.file_path(&self.finished.bucket, &name)?;
        let min_key = self.key_at(rows, first_pick)?;
        let file = NewFile {
            lifetime: self.lifetime(rows, &min_key)?,
            context: table.context().clone(),
            upload: Upload::new(table.storage(), &path),
            columns: self.columns.clone(),
            options: options.clone(),
            compression: if format == options.format_at(self.level) {
                options.compression_at(self.level)?
            } else {
                Compression::Zstd
            },
        };
        let writer = formats::create(format, file, self.max_bound_length())?;
        let first_number =
            rows.column(RecordLayout::SEQUENCE_NUMBER, first_pick..first_pick + 1)?;
        Ok(OpenFile {
            first_sequence_number: first_number.as_primitive::<Int64Type>().value(0),
            index: FileIndexWriter::new(&self.index, &self.table.schema().fields),
            name,
            writer,
            row_count: 0,
            delete_row_count: 0,
            max_key: min_key.clone(),
            min_key,
        })
    }

    /// Judges a file by the rows that it starts with.
    fn lifetime(&self, rows: &PickedRows, first_key: &BinaryRow) -> Result<Lifetime> {
        let mut is_short = self.is_changelog;
        if !self.older_keys.is_empty() {
            let last_key = self.key_at(rows, rows.row_count() - 1)?;
            let keys = KeyRange::between(&self.table, first_key, &last_key)?;
            is_short |= self.older_keys.iter().any(|older| older.overlaps(&keys));
        }
        Ok(if is_short { Lifetime::Short } else { Lifetime::Long })
    }

    /// Parquet must keep one character more than the manifest does, so that it shows a cut.
    fn max_bound_length(&self) -> Option<usize> {
        let columns = 0..self.table.schema().fields.len();
        let modes = columns.map(|column| self.stats.mode(column, self.level));
        modes.chain([KEY_STATS_MODE]).try_fold(0, |longest, mode| match mode {
            StatsMode::Full => None,
            StatsMode::Truncate(length) => Some(longest.max(length + 2)),
            StatsMode::None | StatsMode::Counts => Some(longest),
        })
    }

    /// How many rows fit before the file's or the row group's size needs a look.
    fn step_row_count(&self, file: &OpenFile, row_size_bytes: usize) -> usize {
        let options = &self.options;
        let file_room = options.target_size_bytes.saturating_sub(file.writer.size_bytes());
        let room = file_room.min(file.writer.row_group_room_bytes() as u64) as usize;
        let least = (MAX_MIN_STEP_SIZE_BYTES / row_size_bytes).clamp(1, MIN_STEP_ROW_COUNT);
        ((room / row_size_bytes).max(least) as u64).min(options.target_row_count - file.row_count)
            as usize
    }

    fn key_at(&self, rows: &PickedRows, pick: usize) -> Result<BinaryRow> {
        let layout = self.table.record_layout();
        let value = |&column: &usize| Datum::from_array(&rows.column(column, pick..pick + 1)?, 0);
        let values = layout.key_columns().iter().map(value).collect::<Result<Vec<_>>>()?;
        Ok(BinaryRow::encode(&layout.key_types(), &values))
    }

    fn describe(&self, file: OpenFile) -> Result<(DataFileMeta, PendingWrite)> {
        let layout = self.table.record_layout();
        let (write, bounds) = file.writer.finish()?;
        let bounds = self.in_layout_order(bounds);
        let (min_sequence_number, max_sequence_number) = match bounds[RecordLayout::SEQUENCE_NUMBER]
            .range
        {
            Some((Datum::Integer(min), Datum::Integer(max))) => (min, max),
            _ if layout.has_key() => {
                return Err(Error::internal("a data file has no sequence numbers"));
            }
            _ => {
                (file.first_sequence_number, file.first_sequence_number + file.row_count as i64 - 1)
            }
        };
        let (value_stats, value_stats_columns) =
            self.value_stats(&bounds[RecordLayout::FIRST_VALUE..]);
        let meta = DataFileMeta {
            file_name: file.name,
            file_size_bytes: write.size_bytes,
            row_count: file.row_count,
            min_key: file.min_key,
            max_key: file.max_key,
            key_stats: self.key_stats(&bounds),
            value_stats,
            min_sequence_number,
            max_sequence_number,
            schema_id: self.table.schema().id,
            level: self.level,
            extra_files: Vec::new(),
            creation_time_millis: Some(self.table.context().clock().local_millis()),
            delete_row_count: Some(file.delete_row_count),
            embedded_index: None,
            file_source: Some(self.source),
            value_stats_columns,
            external_path: None,
            first_row_id: None,
            write_columns: None,
            unknown_fields: Vec::new(),
        };
        Ok((meta, write))
    }

    /// `bounds` are those of the file's columns.
    fn in_layout_order(&self, bounds: Vec<ColumnBounds>) -> Vec<ColumnBounds> {
        let mut by_source =
            vec![ColumnBounds::default(); self.table.record_layout().fields().len()];
        for (column, bounds) in self.columns.iter().zip(bounds) {
            by_source[column.source] = bounds;
        }
        by_source
    }

    fn key_stats(&self, bounds: &[ColumnBounds]) -> SimpleStats {
        let layout = self.table.record_layout();
        let keys = layout.key_types().into_iter().zip(layout.key_columns());
        let reduced = keys.map(|(kind, &column)| {
            (kind.clone(), stats::reduce(&bounds[column], &kind, KEY_STATS_MODE))
        });
        stats::to_simple_stats(reduced.collect())
    }

    fn value_stats(&self, bounds: &[ColumnBounds]) -> (SimpleStats, Option<Vec<String>>) {
        let fields = &self.table.schema().fields;
        let options = &self.stats;
        let mut names = Vec::new();
        let mut kept = Vec::new();
        for (column, (field, bounds)) in fields.iter().zip(bounds).enumerate() {
            let kind = &field.data_type.kind;
            let mode = options.mode(column, self.level);
            let bounds = stats::reduce(bounds, kind, mode);
            // Java 0.9 finds a column's statistics by its position, so by default none is left out.
            if !options.dense || mode != StatsMode::None {
                names.push(field.name.clone());
                kept.push((kind.clone(), bounds));
            }
        }
        (stats::to_simple_stats(kept), Some(names).filter(|names| names.len() < fields.len()))
    }
}

impl fmt::Debug for RollingWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RollingWriter").field("level", &self.level).finish_non_exhaustive()
    }
}

/// A copy of each key column, then the layout's columns; without a key, only the table's.
fn file_columns(table: &TableLayout) -> Arc<[FileColumn]> {
    let layout = table.record_layout();
    let keys = if table.options().file.thin_mode { &[] } else { layout.key_columns() };
    let key = |&source: &usize| {
        let Field { id, name, data_type, .. } = &layout.fields()[source];
        let field = Field::new(KEY_FIELD_ID_BASE + id, format!("_KEY_{name}"), data_type.clone());
        FileColumn { field, source }
    };
    let others = layout.fields().iter().cloned().enumerate();
    let others = others.skip(if layout.has_key() { 0 } else { RecordLayout::FIRST_VALUE });
    keys.iter().map(key).chain(others.map(|(source, field)| FileColumn { field, source })).collect()
}

fn count_retracts(rows: &PickedRows, picks: Range<usize>) -> Result<u64> {
    let kinds = rows.column(RecordLayout::KIND, picks)?;
    let codes = kinds.as_primitive::<Int8Type>().values();
    Ok(codes.iter().filter(|&&code| RowKind::is_retract_code(code)).count() as u64)
}
