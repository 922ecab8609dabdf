use std::borrow::Borrow;
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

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

/// A failure, with a message that names its place and cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    row_index: Option<usize>,
    committed_snapshot_id: Option<i64>,
    /// Overrules what the kind implies.
    is_transient: Option<bool>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        #[doc(hidden)]
        pub fn $name(message: impl Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            row_index: None,
            committed_snapshot_id: None,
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
    pub fn of_io(error: impl Borrow<io::Error>) -> Self {
        use io::ErrorKind::{
            FileTooLarge, IsADirectory, NotADirectory, NotFound, PermissionDenied, QuotaExceeded,
            ReadOnlyFilesystem, StorageFull,
        };
        let error = error.borrow();
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let is_full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        let is_barred = matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem);
        let is_misplaced = matches!(error.kind(), NotFound | NotADirectory | IsADirectory);
        Self::io(error).with_transience(!(is_full || is_barred || is_misplaced))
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
