use std::collections::BTreeMap;

use crate::support::Shell;

const README: &str = include_str!("../../../../README.md");
const SAMPLE: &str = include_str!("../../../../samples/orders.csv");

/// The arguments that it gives the binary.
pub(crate) fn first_command() -> String {
    let readme = README.replace("\\\n", " ");
    let mut commands = readme.lines().filter(|line| line.starts_with("cargo run"));
    commands.next().unwrap().split_once(" -- ").unwrap().1.to_owned()
}

#[test]
fn the_first_command_shows_the_samples_final_state() {
    let shell = Shell::new();
    shell.save("samples/orders.csv", SAMPLE);
    let shown = shell.ok(&first_command());
    let documented: Vec<_> = README.lines().filter(|line| line.starts_with('│')).collect();
    assert!(documented.len() > 1 && documented.iter().all(|line| shown.contains(line)), "{shown}");

    let mut expected = BTreeMap::new();
    for line in SAMPLE.lines().skip(1) {
        let mut fields = line.split(',');
        match (fields.next().unwrap(), fields.next().unwrap()) {
            ("-D", order_id) => expected.remove(order_id),
            (_, order_id) => expected.insert(order_id, line.replace("2026-03-02 ", "2026-03-02T")),
        };
    }
    let printed = shell.ok("read orders");
    let rows =
        printed.lines().skip(1).map(|line| (line.split(',').nth(1).unwrap(), line.to_owned()));
    assert_eq!(rows.collect::<BTreeMap<_, _>>(), expected);
}
