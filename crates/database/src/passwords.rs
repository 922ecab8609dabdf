//! Finds a password where the database's own client would.

use std::path::{Path, PathBuf};

use alluvium_core::{Error, Result};

use super::{DatabaseAddress, Engine};

pub(super) fn find(address: &DatabaseAddress) -> Result<Option<String>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let in_home = |name| Some(std::env::home_dir()?.join(name)).filter(|path| path.exists());
    let (name, file) = match address.engine {
        Engine::Postgres => {
            ("PGPASSWORD", variable("PGPASSFILE").map(PathBuf::from).or(in_home(".pgpass")))
        }
        Engine::Mysql => ("MYSQL_PWD", in_home(".my.cnf")),
    };
    let (None, Some(file)) = (variable(name), file) else { return Ok(variable(name)) };
    let text = read(&file)?;
    Ok(match address.engine {
        Engine::Postgres => in_pgpass(&text, address),
        Engine::Mysql => in_option_file(&text),
    })
}

fn read(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|error| Error::of_io(error).context(&name))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::invalid_argument(format!("{name} is not text"))),
    }
}

/// Each line is `HOST:PORT:DATABASE:USER:PASSWORD`, where `*` matches anything.
fn in_pgpass(text: &str, address: &DatabaseAddress) -> Option<String> {
    let port = address.port.to_string();
    let wanted = [&address.host, &port, address.database.as_ref()?, &address.user];
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = vec![String::new()];
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or('\\')),
                other => fields.last_mut()?.push(other),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, own)| field == "*" || field == own);
        fields.into_iter().nth(wanted.len()).filter(|_| matches)
    })
}

/// The last `password` of the group `[client]`.
fn in_option_file(text: &str) -> Option<String> {
    let mut is_in_group = false;
    let mut password = None;
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            is_in_group = line.to_ascii_lowercase().starts_with("[client]");
        } else if let Some((key, value)) = line.split_once('=')
            && is_in_group
            && key.trim() == "password"
        {
            password = Some(option_value(value.trim()));
        }
    }
    password
}

fn option_value(text: &str) -> String {
    let quote = text.chars().next().filter(|first| ['"', '\''].contains(first));
    let mut characters = text.chars().skip(usize::from(quote.is_some()));
    let mut value = String::new();
    while let Some(character) = characters.next().filter(|&own| own != quote.unwrap_or('#')) {
        match (character, characters.clone().next()) {
            ('\\', Some('\\' | '"' | '\'')) => value.extend(characters.next()),
            _ => value.push(character),
        }
    }
    if quote.is_some() { value } else { value.trim_end().to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_has_the_password() {
        let address = "postgres://app@db/shop".parse().unwrap();
        let text = "#db:*:*:*:no\r\ndb:1:*:*:no\r\ndb:5432:*:app:a\\:b\\\\\r\n*:*:*:*:no";
        assert_eq!(in_pgpass(text, &address).unwrap(), "a:b\\");
        assert_eq!(in_pgpass("db:5432:shop:app", &address), None);
    }

    #[test]
    fn an_option_file_may_quote_its_password() {
        for (line, password) in [("a b # c", "a b"), ("'a#\\'b' # c", "a#'b"), ("\"\"", "")] {
            let text = format!("[client]\n password = {line}\n[mysqldump]\npassword=no");
            assert_eq!(in_option_file(&text).unwrap(), password);
        }
    }
}
