//! Which changes of a source table's columns its table follows: Flink CDC's `schema.change.behavior`.

use alluvium_core::{Error, Result, excerpt};

/// What to do about one kind of change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Apply,
    Skip,
    /// The table stops.
    Refuse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Evolution {
    pub add: Action,
    /// If it is skipped, values are converted to the type that the column has.
    pub retype: Action,
    /// If it is skipped, the new name is a new column.
    pub rename: Action,
    /// If it is skipped, the column stays, and is null in later rows.
    pub drop: Action,
    /// A type that the column cannot become is skipped.
    pub converts_unfit_types: bool,
}

/// What `ingest` does.
impl Default for Evolution {
    fn default() -> Self {
        Self { drop: Action::Skip, ..Self::all(Action::Apply) }
    }
}

impl Evolution {
    pub(crate) fn all(action: Action) -> Self {
        Self {
            add: action,
            retype: action,
            rename: action,
            drop: action,
            converts_unfit_types: false,
        }
    }

    /// A table that is rebuilt has to get through its source's whole history.
    pub(crate) fn of_rebuild(self) -> Self {
        let allowed = |action| if action == Action::Refuse { Action::Apply } else { action };
        Self {
            add: Action::Apply,
            retype: Action::Apply,
            rename: allowed(self.rename),
            drop: allowed(self.drop),
            ..self
        }
    }
}

impl Action {
    /// `change` is a verb, as in `added`.
    pub(crate) fn check(self, change: &str, column: &str) -> Result<()> {
        if self != Self::Refuse {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "the source has {change} column {}, and `schema.change.behavior` is exception; make the \
             same change with `alluvium alter`, or choose another behavior",
            excerpt(column)
        )))
    }
}
