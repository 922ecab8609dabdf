//! Runs the commands of the manual and of `--help`.
//!
//! A word after a block's `sh` says how it runs. A `text` block has lines that the block before it
//! prints, where `…` is any text.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::readme::first_command;
use crate::support::{Shell, repository, signal};

fn pages() -> Vec<(PathBuf, String)> {
    let entries = ["docs", "docs/guides"].map(|own| std::fs::read_dir(repository(own)).unwrap());
    let docs = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.chain([repository("README.md")]).map(|path| (path.clone(), text_of(&path))).collect()
}

fn text_of(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn on_one_line(command: &str) -> String {
    Vec::from_iter(command.split_whitespace().filter(|&word| word != "\\")).join(" ")
}

/// As after the README's first command.
fn newcomer() -> Shell {
    let shell = Shell::new();
    shell.copy(&repository("samples"), "samples").ok(&first_command());
    shell
}

/// Both streams of a script that must succeed or must fail.
fn output_of(shell: &Shell, script: &str, succeeds: bool) -> String {
    let output = shell.script(&format!("exec 2>&1\n{script}")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert_eq!(output.status.success(), succeeds, "{script}\n{text}");
    text
}

fn run_until_signal(shell: &Shell, command: &str) {
    let mut child = shell.script(&format!("exec 2>&1\nexec {command}")).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = lines.next().unwrap().unwrap();
    let reader = std::thread::spawn(|| lines.count());
    assert_eq!(signal(child, "TERM"), Some(0), "{command}\n{first}");
    reader.join().unwrap();
}

fn has_line(output: &str, pattern: &str) -> bool {
    output.lines().any(|line| {
        pattern.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

#[test]
fn each_pages_commands_run() {
    let scripts = ["run", "full", "release"].map(|name| text_of(&repository(".ci").join(name)));
    let scripts = on_one_line(&scripts.concat());
    for (path, page) in pages() {
        let shell = newcomer();
        let mut output = None;
        for block in page.split("```").skip(1).step_by(2) {
            let (label, text) = block.split_once('\n').unwrap();
            let before = output.take();
            match label {
                "sh" | "sh fails" => output = Some(output_of(&shell, text, label == "sh")),
                "sh endless" => run_until_signal(&shell, text),
                "sh build" => {
                    for command in text.replace("\\\n", "").lines().map(on_one_line) {
                        assert!(scripts.contains(&command), "no script in .ci runs {command}");
                    }
                }
                // The interop suite has their servers.
                "sh hive" | "sh kafka" | "sh postgres" | "sh s3" | "sh java" | "sh debezium"
                | "sh flink" => {}
                // These need systemd or a cluster. `.ci/deploy` checks the files that they use.
                "sh deploy" => {}
                "text" if let Some(printed) = before => {
                    for line in text.lines() {
                        assert!(has_line(&printed, line), "{path:?} has {line}\nbut: {printed}");
                    }
                }
                _ => assert!(!label.contains("sh"), "{path:?}: nothing runs a block of {label}"),
            }
        }
    }
}

#[test]
fn each_link_has_its_target() {
    let anchor = |title: &str| {
        let kept = title.chars().filter(|&c| c.is_alphanumeric() || c == ' ' || c == '-');
        String::from_iter(kept).trim().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?} links to {link}");
            let is_title = |line: &str| line.starts_with('#') && anchor(line) == section;
            assert!(
                section.is_empty() || text_of(&target).lines().any(is_title),
                "{path:?}: {link}"
            );
        }
    }
}

/// The examples of a command, and then those of each command within it.
fn examples(shell: &Shell, command: &str) -> Vec<String> {
    let help = shell.ok(&format!("{command} --help")).replace("\\\n", "");
    let indented = |title| {
        let lines = help.lines().skip_while(move |line| !line.starts_with(title)).skip(1);
        lines.take_while(|line| !line.is_empty())
    };
    let mut found = Vec::from_iter(indented("Example").map(on_one_line));
    let start = on_one_line(&format!("alluvium {command}"));
    assert!(!found.is_empty() && found.iter().all(|example| example.starts_with(&start)), "{help}");
    let names = indented("Commands").filter_map(|line| line[2..].split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        found.extend(examples(shell, &format!("{command} {name}")));
    }
    found
}

#[test]
fn each_commands_help_has_an_example_that_runs() {
    let shell = newcomer();
    shell.save("customers.csv", text_of(&shell.path("samples/customers.csv")));
    let examples = examples(&shell, "");
    let manual = text_of(&repository("docs/cdc.md"));
    assert!(examples.len() > 15, "{examples:?}");
    for example in examples {
        if example.contains("kafka://") {
            assert!(manual.contains(&example), "the interop suite does not run {example}");
        } else if example.starts_with("alluvium tail") {
            run_until_signal(&shell, &example);
        } else {
            output_of(&shell, &example, true);
        }
    }
}
