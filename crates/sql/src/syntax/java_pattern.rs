//! From Java's date patterns, such as `yyyy-MM-dd`, to those of `strftime`.

use alluvium_core::{Error, Result, excerpt};

pub(super) fn to_strftime(pattern: &str) -> Result<String> {
    let (characters, mut format, mut is_quoted) =
        (Vec::from_iter(pattern.chars()), String::new(), false);
    for run in characters.chunk_by(|left, right| left == right) {
        match (run[0], run.len()) {
            ('\'', count) => {
                format.push_str(&"'".repeat(count / 2));
                is_quoted ^= count % 2 == 1;
            }
            ('%', count) => format.push_str(&"%%".repeat(count)),
            (letter, count) if letter.is_ascii_alphabetic() && !is_quoted => {
                format.push_str(field(letter, count).ok_or_else(|| {
                    let (run, pattern) = (String::from_iter(run), excerpt(pattern));
                    Error::unsupported(format!(
                        "{run} in the date pattern {pattern} is not supported"
                    ))
                })?)
            }
            _ => format.extend(run),
        }
    }
    Ok(format)
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', 1..=4) => "%Y",
        ('M', 1) => "%-m",
        ('M', 2) => "%m",
        ('M', 3) => "%b",
        ('M', 4) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 1) => "%-j",
        ('D', 3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('a', 1) => "%p",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('Z', 1..=3) => "%z",
        ('x', 3) => "%:z",
        _ => return None,
    })
}
