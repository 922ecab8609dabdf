//! Refuses tables that switch on a feature that Alluvium lacks.

use super::OptionMap;
use super::reader::{OptionReader, describe};
use super::registry::{Blocks, Role, role_of};
use crate::{Error, Result};

/// What the caller is about to do with a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Look at its metadata: refused only if the table can be neither read nor written.
    Open,
    /// Return its rows or changes.
    Read,
    /// Commit rows or compactions.
    Write,
    /// Delete what it no longer needs, even if it is `write-only`.
    Upkeep,
}

/// Fails, naming the option, unless Alluvium can serve this access in full.
pub fn check_support(options: &OptionMap, access: Access) -> Result<()> {
    let reader = OptionReader::new(options);
    let refuse = |key: &str, value: &str, advice: &str| {
        Err(Error::unsupported(format!("{} is not supported{advice}", describe(key, value))))
    };
    for (key, value) in options {
        let Some(Role::Missing { blocks, off }) = role_of(key) else { continue };
        if off.iter().any(|off| off.eq_ignore_ascii_case(value.trim())) {
            continue;
        }
        match (blocks, access) {
            (Blocks::Everything, _) => return refuse(key, value, ""),
            (Blocks::Reads, Access::Read) => return refuse(key, value, " for reading"),
            (Blocks::Writes | Blocks::WritesAndUpkeep, Access::Write) => {
                return refuse(key, value, " for writing");
            }
            (Blocks::Upkeep | Blocks::WritesAndUpkeep, Access::Upkeep) => {
                return refuse(key, value, "");
            }
            (Blocks::Upkeep, Access::Write) if !reader.flag("write-only", false)? => {
                let advice = "; set 'write-only' = 'true' to leave tags and expiry to another job";
                return refuse(key, value, advice);
            }
            _ => {}
        }
    }
    if reader.is("bucket", "-2") { refuse("bucket", "-2", "") } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::options::tests::map;

    fn refusal(pairs: &[(&str, &str)], access: Access) -> Option<String> {
        let options = map(&[&[("bucket", "2")], pairs].concat());
        let error = check_support(&options, access).err()?;
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        Some(error.to_string())
    }

    #[test]
    fn a_missing_feature_blocks_only_what_it_affects() {
        for (key, value, blocks_reads, blocks_writes) in [
            ("fields.s.stats-mode", "none", false, false),
            ("data-evolution.enabled", "true", true, true),
            ("data-evolution.enabled", "False", false, false),
            ("file.format", "orc", false, false),
            ("bucket", "-1", false, false),
            ("bucket", "-2", true, true),
            ("pk-btree.index.columns", "s", false, true),
            ("changelog.time-retained", "1 h", false, true),
            ("scan.bucket", "1", true, false),
            ("log.scan", "compacted-full", false, false),
            ("page-size", "32 kb", false, false),
        ] {
            for (access, blocked) in [(Access::Read, blocks_reads), (Access::Write, blocks_writes)]
            {
                let refusal = refusal(&[(key, value)], access);
                assert_eq!(refusal.is_some(), blocked, "{key} {access:?}");
                assert!(refusal.is_none_or(|message| message.contains(&format!("'{key}'"))));
            }
        }
    }

    #[test]
    fn write_only_leaves_upkeep_to_another_job() {
        let options = [("changelog.time-retained", "1 h"), ("write-only", "true")];
        assert_eq!(refusal(&options, Access::Write), None);
    }
}
