use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::setting::{Setting, respell};

/// The result of every fallible Alluvium call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A row or an input file does not fit the table: fix the data.
    InvalidInput,
    /// A name, schema or option is wrong: fix the request.
    InvalidArgument,
    /// The table uses a Paimon feature that Alluvium lacks: use another engine for it.
    Unsupported,
    /// A table, snapshot or file is missing.
    NotFound,
    /// The table exists already.
    AlreadyExists,
    /// Another job changed the table first: open a new writer and redo the uncommitted work.
    Conflict,
    /// Publishing failed in a way that hides the outcome: check the table before writing again.
    CommitUnknown,
    /// A file of the table is damaged: repair or restore it.
    Corrupt,
    /// The storage failed: retry once it works.
    Io,
    /// The work was stopped on request.
    Cancelled,
    /// A bug in Alluvium: report it.
    Internal,
}

/// A failure, with a message that names its place and cause. If it stems from another error, such
/// as the store's, that is its [`source`](std::error::Error::source).
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Source>,
    row_index: Option<usize>,
    committed_snapshot_id: Option<i64>,
    table: Option<Arc<String>>,
    /// Overrules what the kind implies.
    is_transient: Option<bool>,
}

type Source = Arc<dyn std::error::Error + Send + Sync>;

/// What an error is made from: a message, or another error, which is kept as its source.
///
/// `Kind` only keeps the two implementations apart, and is always inferred.
#[doc(hidden)]
pub trait Cause<Kind>: Display {
    /// The error to keep, if it is one.
    fn into_source(self) -> Option<Source>;
}

impl<T: Display + AsRef<str>> Cause<String> for T {
    fn into_source(self) -> Option<Source> {
        None
    }
}

impl<T: std::error::Error + Send + Sync + 'static> Cause<Error> for T {
    fn into_source(self) -> Option<Source> {
        Some(Arc::new(self))
    }
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        #[doc(hidden)]
        pub fn $name<Kind>(cause: impl Cause<Kind>) -> Self {
            let error = Self::new(ErrorKind::$kind, &cause);
            Self { source: cause.into_source(), ..error }
        }
    )*};
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            source: None,
            row_index: None,
            committed_snapshot_id: None,
            table: None,
            is_transient: None,
        }
    }

    constructors! {
        invalid_input => InvalidInput,
        invalid_argument => InvalidArgument,
        unsupported => Unsupported,
        not_found => NotFound,
        conflict => Conflict,
        corrupt => Corrupt,
        io => Io,
        internal => Internal,
    }

    /// The operating system's error, or ours if that is only what it carries.
    #[doc(hidden)]
    pub fn of_io(error: io::Error) -> Self {
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let is_transient = Self::is_transient_io(&error);
        Self::io(error).with_transience(is_transient)
    }

    /// Whether waiting may mend an error of the operating system.
    #[doc(hidden)]
    pub fn is_transient_io(error: &io::Error) -> bool {
        use io::ErrorKind::{
            FileTooLarge, IsADirectory, NotADirectory, NotFound, PermissionDenied, QuotaExceeded,
            ReadOnlyFilesystem, StorageFull,
        };
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.is_transient();
        }
        let is_full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        let is_barred = matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem);
        let is_misplaced = matches!(error.kind(), NotFound | NotADirectory | IsADirectory);
        !(is_full || is_barred || is_misplaced)
    }

    /// Keeps the error that this one stems from, where the message has been worded anew.
    #[doc(hidden)]
    #[must_use]
    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// Spells the settings that the message names in a front end's own way.
    #[doc(hidden)]
    #[must_use]
    pub fn respelled(mut self, spell: impl Fn(Setting) -> Option<String>) -> Self {
        self.message = respell(&self.message, spell);
        self
    }

    /// What the caller should do next.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same work may succeed later, with nobody mending anything. A store that is down
    /// is such a cause; one that is full or refuses the credentials is not.
    pub fn is_transient(&self) -> bool {
        self.is_transient.unwrap_or(matches!(self.kind, ErrorKind::Io | ErrorKind::Cancelled))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_transience(mut self, is_transient: bool) -> Self {
        self.is_transient = Some(is_transient);
        self
    }

    /// The index of the offending row in the batch that was written, if one row is to blame.
    pub fn row_index(&self) -> Option<usize> {
        self.row_index
    }

    /// The snapshot that holds a failed commit's rows, if only their compaction failed. They must
    /// then not be written again.
    pub fn committed_snapshot_id(&self) -> Option<i64> {
        self.committed_snapshot_id
    }

    #[doc(hidden)]
    #[must_use]
    pub fn after_committing(mut self, snapshot_id: i64) -> Self {
        self.committed_snapshot_id = Some(snapshot_id);
        self
    }

    /// The one table of a job of several that this failure concerns.
    #[doc(hidden)]
    pub fn table(&self) -> Option<&str> {
        self.table.as_deref().map(String::as_str)
    }

    /// Says that the job's other tables could go on.
    #[doc(hidden)]
    #[must_use]
    pub fn of_table(mut self, name: &str) -> Self {
        self.table.get_or_insert_with(|| name.to_owned().into());
        self
    }

    /// Blames one row of a batch.
    #[must_use]
    #[doc(hidden)]
    pub fn at_row(mut self, row_index: usize) -> Self {
        self.row_index = Some(row_index);
        self
    }

    /// Translates the blamed row into the numbering of an enclosing batch.
    #[must_use]
    #[doc(hidden)]
    pub fn map_row(mut self, outer_index: impl FnOnce(usize) -> usize) -> Self {
        self.row_index = self.row_index.map(outer_index);
        self
    }

    /// Puts the place of the failure in front of the message.
    #[must_use]
    #[doc(hidden)]
    pub fn context(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Puts more text after the message.
    #[must_use]
    #[doc(hidden)]
    pub fn followed_by(mut self, text: &str) -> Self {
        self.message += text;
        self
    }

    /// Changes the remedy: bad bytes are bad input in a user's file but damage in a table's.
    #[must_use]
    #[doc(hidden)]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.source.as_ref()?)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::internal(error)
    }
}

/// Turns a panic into an error of the given kind.
///
/// Decoders panic on some damaged files, and a panicking task must still stop its job.
pub fn catch_panic<T>(kind: ErrorKind, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(Error::new(kind, text.unwrap_or("unexpected failure")))
    })
}

/// Quotes a user's value for a message: short, and with control characters made visible.
pub fn excerpt(value: &str) -> String {
    const MAX_CHARS: usize = 60;
    match value.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn a_cause_outlasts_a_change_of_place_and_kind() {
        let error = Error::of_io(io::ErrorKind::StorageFull.into());
        let error = error.context("a file").with_kind(ErrorKind::Corrupt).followed_by("!");
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
        assert!(Error::io("only a message").source().is_none());
    }
}
