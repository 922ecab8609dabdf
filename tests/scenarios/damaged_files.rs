use alluvium::{ErrorKind, Result};

use crate::support::*;

#[test]
fn a_cut_file_is_named_and_never_read_short() {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[]);
    put(&table, 0..100, "value");
    let read = || warehouse.catalog.table("t")?.scan().read()?.collect::<Result<Vec<_>>>();
    let is_hint = |path: &std::path::Path| path.ends_with("LATEST") || path.ends_with("EARLIEST");
    let files: Vec<_> =
        files_under(table.location()).into_iter().filter(|path| !is_hint(path)).collect();
    assert_eq!(files.len(), 6);
    for path in files {
        let whole = std::fs::read(&path).unwrap();
        for length in [0, whole.len() / 2, whole.len() - 1] {
            std::fs::write(&path, &whole[..length]).unwrap();
            let error = read().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        }
        std::fs::write(&path, whole).unwrap();
    }
    assert_eq!(read().unwrap()[0].num_rows(), 100);
}
