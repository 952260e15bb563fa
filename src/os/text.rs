//! The text in what another program has printed.

use std::borrow::Cow;

/// One line, without its line end. On Windows much that is printed to a pipe is not in UTF-8.
pub fn decode_line(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = utf16(bytes) {
        return text.into();
    }
    match str::from_utf8(bytes) {
        // A line that is only cut short is UTF-8 all the same.
        Err(error) if error.error_len().is_some() || bytes[..error.valid_up_to()].is_ascii() => {
            in_a_code_page(bytes).map_or_else(|| String::from_utf8_lossy(bytes), Cow::from)
        }
        _ => String::from_utf8_lossy(bytes),
    }
}

/// What `wsl.exe` prints. A line may begin with the second byte of the line end before it.
fn utf16(bytes: &[u8]) -> Option<String> {
    memchr::memchr(0, bytes)?;
    let (pairs, _) = bytes.strip_prefix(b"\0").unwrap_or(bytes).as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
    let latin = units.iter().filter(|unit| (1..0x100).contains(*unit)).count();
    (latin * 2 >= units.len())
        .then(|| String::from_utf16_lossy(&units).trim_matches(['\u{feff}', '\r']).into())
}

/// `cmd` prints in the console's code page and Python in the system's other one. The wrong one makes signs
/// and capitals of small letters.
#[cfg(windows)]
fn in_a_code_page(bytes: &[u8]) -> Option<String> {
    use winsafe::co::{CP, MBC};

    let readings = [CP::ACP, CP::OEMCP].map(|page| winsafe::MultiByteToWideChar(page, MBC::NoValue, bytes));
    let texts = readings.into_iter().flatten().map(|units| String::from_utf16_lossy(&units));
    texts.max_by_key(|text| text.chars().filter(|c| c.is_lowercase()).count())
}

#[cfg(unix)]
fn in_a_code_page(_: &[u8]) -> Option<String> {
    None
}
