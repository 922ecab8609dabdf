use crate::support::{CREATE, Shell};

#[test]
fn a_table_is_found_by_warehouse_path_or_url() {
    let shell = Shell::new();
    shell.save("a.csv", "id\n1\n").ok(&format!("-w lake ingest t a.csv {CREATE}"));
    let url = format!("read file://{}", shell.path("lake/default.db/t").display());
    for command in ["read default.t --warehouse lake", "read lake/default.db/t/", &url] {
        assert_eq!(shell.ok(command), "id\n1\n");
    }
    let from_environment =
        shell.command("read t").env("ALLUVIUM_WAREHOUSE", "lake").output().unwrap();
    assert_eq!(from_environment.stdout, b"id\n1\n");
}

#[test]
fn tables_are_listed_by_database() {
    let shell = Shell::new();
    assert_eq!(shell.ok("tables"), "");
    shell.save("a.csv", "id\n1\n").ok("ingest shop.b a.csv --create");
    shell.ok("ingest t a.csv --create");
    assert_eq!(shell.ok("tables"), "default.t\nshop.b\n");
    assert_eq!(shell.ok("tables shop --json"), "[\"shop.b\"]\n");
    shell.exits("tables shops", 4, &["no database shops"]);
}

#[test]
fn it_tells_its_version_and_completes_its_flags() {
    let shell = Shell::new();
    assert_eq!(shell.ok("--version"), format!("alluvium {}\n", env!("CARGO_PKG_VERSION")));
    for name in ["bash", "zsh", "fish"] {
        assert!(shell.ok(&format!("completions {name}")).contains("commit-per-file"), "{name}");
    }
}

#[test]
fn wrong_requests_are_refused_by_name() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n").save("a.txt", "").ok(&format!("ingest t a.csv {CREATE}"));
    shell.ok(&format!("ingest t a.csv {CREATE} -o write-buffer-size=1mb"));
    for (arguments, exit_code, part) in [
        ("ingest t", 2, "INPUT"),
        ("ingest t a.txt", 2, "--format"),
        ("ingest t a.csv --primary-key v", 2, "--primary-key differs"),
        ("ingest t a.csv --partition-by v", 2, "--partition-by differs"),
        ("ingest t a.csv -o bucket=2", 2, "option 'bucket' is \"1\""),
        ("ingest t a.csv -o write-onyl=true", 2, "did you mean 'write-only'"),
        ("ingest t a.csv --memory 1mb", 2, "64mb"),
        ("ingest t a.csv --commit-interval 10", 2, "unit"),
        ("ingest t a.csv -o changelog-producer=input", 2, "'changelog-producer'"),
        ("ingest t missing.csv", 4, "missing.csv"),
        ("ingest new a.csv", 4, "--create"),
        (
            "ingest new a.csv --create -o file.format=avro --column v=TIMESTAMP(9)",
            2,
            "avro cannot store",
        ),
        (
            "ingest new a.csv --create -o file.format=avro --column v=MULTISET<INT>",
            2,
            "only of strings",
        ),
        ("ingest new a.csv --create -o file.format=orc -o file.compression=gzip", 2, "zlib"),
        ("ingest t a.csv --overwrite --commit-rows 1", 2, "--overwrite"),
        ("ingest t a.csv --overwrite --partition v=1", 2, "partition columns"),
        ("alter t -o bucket=-1", 2, "'bucket' cannot change"),
        ("alter t -o merge-engine=aggregation", 2, "'merge-engine' cannot change"),
        ("alter new -o bucket=2", 4, "no table"),
        ("ingest new a.csv --create --primary-key idd -o bucket=1", 2, "\"idd\""),
        ("read t --columns w", 2, "no column \"w\""),
        ("read t -o scan.bucket=1", 4, "'scan.bucket'"),
        ("read t$file", 4, "only snapshots, files,"),
        ("compact t$files", 2, "system table"),
        ("compact t --partition dt=1", 2, "partition columns"),
    ] {
        shell.exits(arguments, exit_code, &[part]);
    }
    assert!(!shell.path("warehouse/default.db/new").exists());
}

#[test]
fn no_new_schema_takes_the_place_of_a_lost_one() {
    let shell = Shell::new();
    let lose = |id| {
        std::fs::remove_file(shell.path(&format!("warehouse/default.db/t/schema/schema-{id}")))
            .unwrap()
    };
    shell.save("a.csv", "id\n1\n").ok(&format!("ingest t a.csv {CREATE}"));
    shell.ok("alter t --add-column v=INT");
    shell.ok("ingest t a.csv");
    lose(1);
    shell.exits("alter t --add-column w=STRING", 4, &["schema-1 is missing"]);
    lose(0);
    shell.exits(&format!("ingest t a.csv {CREATE}"), 4, &["schema-0 is missing"]);
    let catalog = alluvium::Catalog::open(shell.path("warehouse")).unwrap();
    let definition = alluvium::TableDefinition::from_columns([("id", "INT")]).unwrap();
    let refusal = catalog.create_table("t", definition.clone()).unwrap_err();
    assert_eq!(refusal.kind(), alluvium::ErrorKind::AlreadyExists);
    catalog.drop_table("t").unwrap();
    catalog.create_table("t", definition).unwrap();
}

#[test]
fn an_option_that_only_starts_like_others_gets_a_warning() {
    let shell = Shell::new();
    shell.save("a.csv", "id\n1\n").ok("ingest t a.csv --create");
    for command in ["alter t", "expire t"] {
        let command = format!("{command} -o snapshot.retention=2h");
        shell.exits(&command, 0, &["knows no option \"snapshot.retention\""]);
    }
    assert_eq!(shell.run("read t -o snapshot.expire.execution-mode=async", b"").stderr, b"");
}
