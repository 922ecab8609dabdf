use alluvium::{ErrorKind, Result};

use crate::support::*;

#[test]
fn a_cut_file_is_named_and_never_read_short() {
    FILE_FORMATS.into_iter().for_each(cut_each_file);
}

#[test]
fn a_damaged_byte_that_is_noticed_is_an_error_naming_the_file() {
    for format in FILE_FORMATS {
        let warehouse = Warehouse::new();
        let table = warehouse.table("t", &[("file.format", format)]);
        put(&table, 0..100, "value");
        let path = files_under(format!("{}/bucket-0", table.location())).remove(0);
        let (whole, mut error_count) = (std::fs::read(&path).unwrap(), 0);
        for position in (0..whole.len()).step_by(3) {
            let mut damaged = whole.clone();
            damaged[position] ^= 0xff;
            std::fs::write(&path, damaged).unwrap();
            if let Err(error) = table.scan().read().unwrap().collect::<Result<Vec<_>>>() {
                assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
                error_count += 1;
            }
        }
        assert!(error_count > 0);
    }
}

fn cut_each_file(format: &str) {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[("file.format", format)]);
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
