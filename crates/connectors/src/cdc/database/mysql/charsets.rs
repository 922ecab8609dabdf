//! MySQL's character sets. The log has text in its column's own, so a copy takes it so too.

use std::borrow::Cow;

use alluvium_core::{Error, Result};
use encoding_rs::Encoding;

#[derive(Debug, Clone, Copy)]
pub(super) enum Charset {
    Utf8,
    Utf32,
    Other(&'static Encoding),
}

impl Charset {
    pub(super) fn named(name: &str) -> Option<Self> {
        let label = match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => return Some(Self::Utf8),
            "utf32" => return Some(Self::Utf32),
            // The labels of the Encoding Standard. As in MySQL, its `latin1` is Windows-1252.
            "latin1" | "latin2" | "latin5" | "greek" | "hebrew" | "cp866" | "gbk" | "gb2312"
            | "gb18030" | "big5" | "sjis" | "cp1250" | "cp1251" | "cp1256" | "cp1257" => name,
            "latin7" => "iso-8859-13",
            "koi8r" => "koi8-r",
            "koi8u" => "koi8-u",
            "macroman" => "macintosh",
            "tis620" => "tis-620",
            "cp932" => "sjis",
            "ujis" | "eucjpms" => "euc-jp",
            "euckr" => "euc-kr",
            "ucs2" | "utf16" => "utf-16be",
            "utf16le" => "utf-16le",
            _ => return None,
        };
        Encoding::for_label(label.as_bytes()).map(Self::Other)
    }

    #[inline]
    pub(super) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let text = match self {
            Self::Utf8 => simdutf8::basic::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Utf32 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|own| char::from_u32(u32::from_be_bytes(*own)))
                .collect(),
            Self::Other(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes)
            }
        };
        text.ok_or_else(|| {
            Error::invalid_input("a value is not valid in its character set; mend it in the source")
        })
    }
}
