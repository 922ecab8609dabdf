//! Spells the settings and remedies that the libraries name as this command's flags.

use std::collections::HashSet;
use std::sync::LazyLock;

use alluvium_core::setting::{Setting, respell};
use clap::CommandFactory;

use crate::arguments::Arguments;

/// Remedies that are commands of their own, with their flags.
const COMMANDS: [(&str, &str, &str); 5] = [
    ("an alteration", "alter", "--add-column NAME=TYPE"),
    ("a full compaction", "compact", "--full"),
    (
        "a full compaction under 'compaction.force-rewrite-all-files'",
        "compact",
        "--full -o compaction.force-rewrite-all-files=true",
    ),
    ("a rescaling compaction", "compact", "--rescale"),
    ("compaction job", "compact", "--watch"),
];

/// The long flags of all commands.
static FLAGS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let main = Arguments::command();
    let nested = main.get_subcommands().flat_map(clap::Command::get_subcommands);
    let commands = main.get_subcommands().chain(nested).chain([&main]);
    let arguments = commands.flat_map(clap::Command::get_arguments);
    arguments.filter_map(clap::Arg::get_long).map(str::to_owned).collect()
});

/// A message with flags in the place of its settings.
pub(crate) fn with_flags(message: &str) -> String {
    respell(message, flag)
}

/// Like [`with_flags`], for a message whose remedies are about this table.
pub(crate) fn about_table(message: &str, table: &str) -> String {
    respell(message, |setting| table_command(setting, table).or_else(|| flag(setting)))
}

/// Quotes text where a shell would act on it, as people paste a remedy there.
pub(crate) fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-/:".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The command that a remedy stands for, if it is one that leaves its table open.
pub(super) fn table_command(Setting { key, value }: Setting, table: &str) -> Option<String> {
    let table = shell_word(table);
    if let Some(key) = key.strip_suffix(" of TABLE") {
        return Some(format!("`alluvium alter {table} {}`", flag(Setting { key, value })?));
    }
    let (_, name, flags) = COMMANDS.iter().find(|(own, ..)| *own == key)?;
    Some(format!("`alluvium {name} {table} {flags}`"))
}

fn flag(Setting { key, value }: Setting) -> Option<String> {
    if let Some(command) = table_command(Setting { key, value }, "TABLE") {
        return Some(command);
    }
    if let Some((table, job)) = key.strip_prefix("resync of ").zip(value) {
        let [job, table] = [job, table].map(shell_word);
        return Some(format!("`alluvium job resync {job} --table {table}`"));
    }
    if let Some((key, table)) = key.split_once(" of ") {
        return Some(format!("`alluvium alter {table} {}`", flag(Setting { key, value })?));
    }
    match (key, value) {
        ("header", Some("true")) => Some("--header".into()),
        ("header", Some("false")) => Some("--no-header".into()),
        ("option", Some(value)) => Some(format!("-o {value}")),
        _ if !FLAGS.contains(key) => None,
        (_, None) => Some(format!("--{key}")),
        (_, Some(value)) => Some(format!("--{key} {value}")),
    }
}

#[cfg(test)]
#[cfg(feature = "kafka")]
mod tests {
    use std::path::{Path, PathBuf};

    use super::*;

    fn sources_under(path: &Path) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => {
                entries.flat_map(|entry| sources_under(&entry.unwrap().path())).collect()
            }
            Err(_) => vec![path.to_owned()],
        }
    }

    #[test]
    fn libraries_spell_no_flag_and_name_only_settings_that_have_one() {
        let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let mut setting_count = 0;
        for library in crates.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if library.ends_with("cli") || library.ends_with("python") {
                continue;
            }
            for path in sources_under(&library.join("src")) {
                if path.ends_with("setting.rs") {
                    continue;
                }
                for line in std::fs::read_to_string(&path).unwrap().lines() {
                    let mut after_dashes = line.split("--").skip(1);
                    let starts_with_flag =
                        |rest: &str| FLAGS.iter().any(|flag| rest.starts_with(flag));
                    assert!(!after_dashes.any(starts_with_flag), "{path:?}: {line}");
                    setting_count += line.matches('⟨').count();
                    // A key that is filled in at run time cannot be checked here.
                    assert!(
                        !with_flags(line).contains('⟨') || line.contains("⟨{"),
                        "{path:?}: {line}"
                    );
                }
            }
        }
        assert!(setting_count > 100);
    }
}
