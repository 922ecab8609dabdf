"""What a job reads from MySQL and MariaDB, and how it is told to."""

from mirrors import releases
from servers import PASSWORD

mysql = releases("mysql", "mariadb")
one_mysql = releases("mysql-8.4")
UNICODE = {"utf8mb3", "utf8mb4", "ucs2", "utf16", "utf16le", "utf32"}


def codes_of(charset, max_size):
    """Each byte sequence that could be a character."""
    codes = [bytes([first]) for first in range(128 if charset == "ascii" else 256)]
    if max_size > 1:
        codes += [bytes([a, b]) for a in range(0x80, 0x100) for b in range(0x30, 0x100)]
    if max_size == 3:
        codes += [bytes([0x8F, a, b]) for a in range(0xA1, 0xFF) for b in range(0xA1, 0xFF)]
    if max_size == 4:
        digits, firsts = b"0123456789", [0x81, 0x82, 0x83, 0x84, 0x85, 0x90, 0xE3, 0xFE]
        ends = [bytes([c, d]) for c in range(0x81, 0xFF) for d in digits]
        codes += [bytes([a, b]) + end for a in firsts for b in digits for end in ends]
    return codes


@mysql
def test_each_code_of_each_character_set_is_the_servers_character(mirror):
    found = mirror.sql("SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS")
    sizes = {name: size for name, size in found if name != "binary"}
    columns = ", ".join(f"`{name}` mediumtext CHARACTER SET {name}" for name in sizes)
    mirror.sql(f"CREATE TABLE t(id int PRIMARY KEY, {columns})", "INSERT INTO t(id) VALUES (1)")
    every = "".join(chr(own) for own in range(0x10400) if not 0xD800 <= own < 0xE000)
    for name, size in sizes.items():
        if name in UNICODE:
            value = f"CONVERT(_utf8mb4 x'{every.encode().hex()}' USING {name})"
            mirror.sql("SET sql_mode = ''", f"UPDATE t SET `{name}` = {value}")
            continue
        rows = ",".join(f"(x'{code.hex()}')" for code in codes_of(name, size))
        text = f"CONVERT(code USING {name})"
        mirror.sql(
            "SET sql_mode = '', group_concat_max_len = 1000000",
            "CREATE TEMPORARY TABLE codes(code varbinary(4))",
            f"INSERT INTO codes VALUES {rows}",
            f"SET @all = (SELECT GROUP_CONCAT(code SEPARATOR '') FROM codes"
            f" WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(code))",
            f"UPDATE t SET `{name}` = CONVERT(@all USING {name})",
        )
    mirror.sync()
    mirror.sql(f"INSERT INTO t SELECT 2, {', '.join(f'`{name}`' for name in sizes)} FROM t")
    mirror.sync()
    expected, rows = mirror.source_rows("t")[0], mirror.rows("t")
    assert len(rows) == 2 and mirror.copy_count("t") == 0
    assert "\u301c" in expected["sjis"] and all(len(expected[name]) >= 128 for name in sizes)
    assert [name for name in sizes for row in rows if row[name] != expected[name]] == []


@mysql
def test_text_that_has_no_characters_names_its_column(mirror):
    mirror.sql("CREATE TABLE t(id int PRIMARY KEY, note varchar(5) CHARACTER SET ucs2)")
    mirror.sync()
    mirror.sql("INSERT INTO t VALUES (1, x'd800')")
    assert 'column "note": a value is not valid' in mirror.sync(exit_code=4)
    mirror.run("job", "drop", "j")
    assert 'column "note": a value is not valid' in mirror.sync(exit_code=4)


@mysql
def test_the_check_finds_rights_on_some_columns_and_on_some_tables(mirror):
    user = mirror.database
    mirror.sql(
        "CREATE TABLE t(id int PRIMARY KEY, a int, secret int)",
        "CREATE TABLE hidden(id int PRIMARY KEY)",
        f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
        f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}",
        f"GRANT SELECT(id, a) ON t TO {user}",
    )
    words = ["ingest", "lake.{table}", mirror.url.replace("tester", user), "--create"]
    words += ["--until-end", "--source-table=t", "--source-table=hidden"]
    grant = f"GRANT SELECT ON `{mirror.database}`.`t` TO '{user}'@'%';"
    assert grant in mirror.run(*words, exit_code=2)
    mirror.sql(grant)
    assert "no table that the user can see; check it, and GRANT SELECT" in mirror.run(*words)


@one_mysql
def test_a_generated_key_is_read_although_the_server_hides_it(mirror):
    setting = "SET GLOBAL show_gipk_in_create_table_and_information_schema"
    mirror.sql("SET sql_generate_invisible_primary_key = ON", "CREATE TABLE t(n int)")
    mirror.sql(f"{setting} = OFF")
    try:
        mirror.sync()
        mirror.sql("INSERT INTO t VALUES (7)")
        mirror.sync()
    finally:
        mirror.sql(f"{setting} = ON")
    assert mirror.values("t") == [(1, 7)] and mirror.copy_count("t") == 0


@one_mysql
def test_a_table_named_like_a_working_table_is_taken_by_its_full_name(mirror):
    for name in ("t", "_t_old", "_t_new"):
        mirror.sql(f"CREATE TABLE {name}(id int PRIMARY KEY)", f"INSERT INTO {name} VALUES (1)")
    mirror.flags = ["--source-table=*", "--source-table=_t_old"]
    mirror.sync()
    mirror.sql("INSERT INTO _t_old VALUES (2)")
    mirror.sync()
    mirror.check("t", "_t_old")
    assert mirror.rows("_t_new") is None
    mirror.run("diff", "lake._t_old", mirror.url)


@one_mysql
def test_the_keys_of_an_ordinary_flink_pipeline_are_taken(mirror):
    mirror.sql(
        "SET sql_mode = ''",
        "CREATE TABLE t(id int PRIMARY KEY, state tinyint(1), day date)",
        "INSERT INTO t VALUES (1, 2, '0000-00-00')",
    )
    keys = """scan.newly-added-table.enabled: false
use.legacy.json.format: true
include-comments.enabled: true
debezium.snapshot.locking.mode: none
jdbc.properties.useSSL: FALSE
jdbc.properties.verifyServerCertificate: false
jdbc.properties.autoReconnect: true
jdbc.properties.zeroDateTimeBehavior: convertToNull
"""
    mirror.save_job(keys)
    text = mirror.sync(exit_code=4)
    assert "`treat-tinyint1-as-boolean.enabled: false`" in text and "comments are not" in text
    mirror.save_job(keys + "jdbc.properties.tinyInt1isBit: false")
    mirror.sync()
    assert mirror.values("t") == [(1, 2, None)]
    for key in ("debezium.skipped.operations", "jdbc.properties.zeroDateTimeBehavior"):
        mirror.save_job(f"{key}: round")
        assert key in mirror.sync(exit_code=2)


@one_mysql
def test_an_address_takes_the_parameters_of_jdbc(mirror):
    mirror.sql(
        "SET sql_mode = ''",
        "CREATE TABLE t(id int PRIMARY KEY, state tinyint(1), day date)",
        "INSERT INTO t VALUES (1, 1, '0000-00-00')",
    )
    url = f"{mirror.url}?tinyInt1isBit=true&zeroDateTimeBehavior=CONVERT_TO_NULL"
    mirror.run("ingest", "lake.t", url, "--create", "--until-end")
    [row] = mirror.rows("t")
    assert row["state"] is True and row["day"] is None
    url = f"{mirror.url}?sslmode=require&sslrootcert=system"
    assert "TLS has failed" in mirror.run("diff", "lake.t", url, exit_code=4)


@one_mysql
def test_an_address_of_an_unknown_scheme_is_not_shown(mirror):
    (mirror.directory / "a.csv").write_text("id\n1\n")
    mirror.run("ingest", "lake.t", "a.csv", "--create")
    place = f"127.0.0.1:{mirror.server.port}/shop"
    for url in (
        f"mysql+pymysql://a:{PASSWORD}@{place}",
        f"jdbc:mysql://{place}?password={PASSWORD}",
    ):
        for words in (["ingest", "lake.t"], ["ingest", "a.csv"], ["diff", "lake.t"]):
            assert "postgres:// or mysql://" in mirror.run(*words, url, exit_code=4)
