//! MySQL's character sets. The log has text in its column's own, so a copy takes it so too.
//!
//! The web's tables for the old sets are not the server's: 0x8160 of `sjis` is U+FF5E there, and
//! U+301C in MySQL. So the server is asked once for the character of each code.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};

use alluvium_core::{Error, Result};
use encoding_rs::Encoding;
use parking_lot::Mutex;

use super::{Connector, PATIENCE};
use alluvium_database::mysql::Connection;

const LEGACY_NAMES: &str = "armscii8 big5 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 eucjpms \
    euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin2 latin5 latin7 macce \
    macroman sjis swe7 tis620 ujis";

#[derive(Debug, Clone)]
pub(super) enum Charset {
    Utf8,
    Utf32,
    /// The Encoding Standard has it just as the server does.
    Standard(&'static Encoding),
    Legacy(Arc<LegacyCharset>),
}

/// The character sets of one server. The default has no server, and so no legacy set.
#[derive(Clone, Default)]
pub(super) struct Charsets {
    connector: Option<Connector>,
    legacy: Arc<Mutex<HashMap<String, Arc<LegacyCharset>>>>,
}

pub(super) struct LegacyCharset {
    name: String,
    connector: Connector,
    /// It is read when the first value needs it.
    table: OnceLock<CodeTable>,
}

/// The character of each code. A code is its bytes as a number, with the first one highest.
struct CodeTable {
    /// Indexed by the codes of one byte and of two.
    short: Vec<Option<char>>,
    long: HashMap<u32, char>,
    max_size_bytes: usize,
}

impl Charsets {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector: Some(connector), ..Self::default() }
    }

    pub(super) fn get(&self, name: &str) -> Option<Charset> {
        if !is_legacy(name) {
            return Charset::built_in(name);
        }
        let connector = self.connector.clone()?;
        let new = || LegacyCharset { name: name.into(), connector, table: OnceLock::new() }.into();
        Some(Charset::Legacy(self.legacy.lock().entry(name.into()).or_insert_with(new).clone()))
    }
}

fn is_legacy(name: &str) -> bool {
    LEGACY_NAMES.split(' ').any(|own| own == name)
}

impl Charset {
    pub(super) fn is_supported(name: &str) -> bool {
        is_legacy(name) || Self::built_in(name).is_some()
    }

    fn built_in(name: &str) -> Option<Self> {
        Some(match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => Self::Utf8,
            "utf32" => Self::Utf32,
            "latin1" => Self::Standard(encoding_rs::WINDOWS_1252),
            "ucs2" | "utf16" => Self::Standard(encoding_rs::UTF_16BE),
            "utf16le" => Self::Standard(encoding_rs::UTF_16LE),
            _ => return None,
        })
    }

    #[inline]
    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        let text = match self {
            Self::Utf8 => simdutf8::basic::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Utf32 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|own| char::from_u32(u32::from_be_bytes(*own)))
                .collect(),
            Self::Standard(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes)
            }
            Self::Legacy(own) => own.table()?.decode(bytes).map(Cow::Owned),
        };
        text.ok_or_else(|| {
            Error::invalid_input("a value is not valid in its character set; mend it in the source")
        })
    }
}

impl LegacyCharset {
    fn table(&self) -> Result<&CodeTable> {
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        let table = CodeTable::read(&mut self.connector.connect(Some(PATIENCE))?, &self.name)?;
        Ok(self.table.get_or_init(|| table))
    }
}

impl CodeTable {
    /// Tries each code that the set could have, and keeps those that the server takes as one character.
    fn read(connection: &mut Connection, name: &str) -> Result<Self> {
        let max_size_bytes = connection.select::<usize>(&format!(
            "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = '{name}'"
        ))?;
        let max_size_bytes = max_size_bytes.first().copied().unwrap_or(1);
        let mut codes = vec!["SELECT n code FROM byte"];
        if max_size_bytes > 1 {
            codes.push("SELECT a.n * 256 + b.n FROM byte a, byte b WHERE a.n > 127");
        }
        if max_size_bytes == 3 {
            codes.push("SELECT (143 * 256 + a.n) * 256 + b.n FROM byte a, byte b WHERE a.n > 160 AND b.n > 160");
        }
        if max_size_bytes == 4 {
            codes.push(
                "SELECT ((a.n * 256 + b.n) * 256 + c.n) * 256 + d.n FROM byte a, byte b, byte c, byte d
                 WHERE a.n BETWEEN 129 AND 132 AND b.n BETWEEN 48 AND 57 AND c.n > 128 AND d.n BETWEEN 48 AND 57",
            );
        }
        let bytes = Vec::from_iter((0..256).map(|byte| format!("SELECT {byte} n")));
        let character = format!("CHAR(code USING {name})");
        // A WHERE would not do: MySQL drops the USING of a CHAR when it moves a condition into a subquery.
        let found = connection.select::<(u32, Option<String>, Option<String>)>(&format!(
            "WITH byte AS ({}) SELECT code, HEX({character}), HEX(CONVERT({character} USING utf32)) FROM ({}) codes",
            bytes.join(" UNION ALL "),
            codes.join(" UNION ALL ")
        ))?;
        let mut table = Self { short: vec![None; 1 << 16], long: HashMap::new(), max_size_bytes };
        let number = |digits: Option<String>| {
            u32::from_str_radix(&digits.filter(|own| own.len() <= 8)?, 16).ok()
        };
        for (code, accepted, converted) in found {
            let is_whole = number(accepted) == Some(code);
            let Some(character) = number(converted).and_then(char::from_u32).filter(|_| is_whole)
            else {
                continue;
            };
            match table.short.get_mut(code as usize) {
                Some(entry) => *entry = Some(character),
                None => _ = table.long.insert(code, character),
            }
        }
        Ok(table)
    }

    fn decode(&self, mut bytes: &[u8]) -> Option<String> {
        let mut text = String::with_capacity(bytes.len());
        while let Some(first) = bytes.first() {
            let max_size_bytes = if first.is_ascii() { 1 } else { self.max_size_bytes };
            let (character, rest) = (1..=max_size_bytes).find_map(|size_bytes| {
                let (code, rest) = bytes.split_at_checked(size_bytes)?;
                Some((self.character(code)?, rest))
            })?;
            text.push(character);
            bytes = rest;
        }
        Some(text)
    }

    fn character(&self, bytes: &[u8]) -> Option<char> {
        let code = bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte));
        match *bytes {
            [_] | [_, _] => self.short[code as usize],
            // `gb18030` counts through the million characters above U+FFFF, so they need no table.
            [
                first @ 0x85..=0xfe,
                second @ b'0'..=b'9',
                third @ 0x81..=0xfe,
                fourth @ b'0'..=b'9',
            ] => {
                let [second, third, fourth] =
                    [second - b'0', third - 0x81, fourth - b'0'].map(u32::from);
                let number = |first| {
                    0x10000 + ((u32::from(first) * 10 + second) * 126 + third) * 10 + fourth
                };
                // The server gives a question mark for a code that has no character.
                Some(first.checked_sub(0x90).map(number).and_then(char::from_u32).unwrap_or('?'))
            }
            _ => self.long.get(&code).copied(),
        }
    }
}

impl Debug for Charsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Charsets").finish_non_exhaustive()
    }
}

impl Debug for LegacyCharset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
