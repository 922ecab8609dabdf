//! Reads a server's binary message from front to back.

use alluvium_core::{Error, Result};

/// The bytes that are not read yet.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// The next so many bytes.
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| malformed("a message ends too early"))
    }

    /// The next byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// An unsigned number of up to eight bytes.
    #[inline]
    pub fn big_endian(&mut self, count: usize) -> Result<u64> {
        Ok(self.take(count)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Like [`Self::big_endian`], with the lowest byte first.
    #[inline]
    pub fn little_endian(&mut self, count: usize) -> Result<u64> {
        Ok(self.take(count)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Text that ends with a zero byte.
    pub fn terminated(&mut self) -> Result<&'a str> {
        let length = memchr::memchr(0, self.0).unwrap_or(self.0.len());
        let text = utf8(self.take(length)?)?;
        self.take(1).map(|_| text)
    }
}

/// The bytes as text.
#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| malformed("text is not UTF-8"))
}

/// The error for a message that cannot be decoded.
#[cold]
pub fn malformed(what: &str) -> Error {
    Error::invalid_input(format!("the source has sent what Alluvium cannot read: {what}"))
}
