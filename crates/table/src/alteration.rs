use alluvium_core::options::OptionMap;

/// Changes to a table's stored options, applied together.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Alteration {
    pub(crate) set: OptionMap,
    pub(crate) reset: Vec<String>,
}

impl Alteration {
    /// Stores an option.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.set.insert(key.into(), value.into());
        self
    }

    /// Removes a stored option, so that its default applies.
    pub fn reset(mut self, key: impl Into<String>) -> Self {
        self.reset.push(key.into());
        self
    }
}
