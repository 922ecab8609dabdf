use std::collections::BTreeMap;

use crate::support::Shell;

const README: &str = include_str!("../../../../README.md");
const SAMPLE: &str = include_str!("../../../../samples/orders.csv");

#[test]
fn the_first_command_shows_the_samples_final_state() {
    let shell = Shell::new();
    shell.save("samples/orders.csv", SAMPLE);
    let readme = README.replace("\\\n", " ");
    let command = readme
        .lines()
        .find_map(|line| line.strip_prefix("cargo run --no-default-features -- "))
        .unwrap();
    let shown = shell.ok(command);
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
