//! Finds the end of a JSON string, and checks it on the way. Most bytes of most messages pass here.

use wide::{u8x16, u8x64};

use super::JsonError;

/// Text with escapes is taken this many bytes at a time, one bit of a mask for each.
const BLOCK: usize = u64::BITS as usize;
const EVEN_BITS: u64 = 0x5555_5555_5555_5555;

/// How many bytes `text` has before its first quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_run(text: &[u8]) -> usize {
    let (chunks, rest) = text.as_chunks();
    for (index, chunk) in chunks.iter().enumerate() {
        let bytes = u8x16::from_array(*chunk);
        let is = |byte| bytes.simd_eq(u8x16::splat(byte));
        let special = (is(b'"') | is(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes)).to_bitmask();
        if special != 0 {
            return index * chunk.len() + special.trailing_zeros() as usize;
        }
    }
    text.len() - rest.len() + rest.iter().take_while(|&&byte| is_plain(byte)).count()
}

/// [`plain_run`] for a key. Keys are short and repeat, so the processor learns where they end and runs ahead of a
/// loop over bytes. For a vector's result it must wait.
#[inline(always)]
pub(super) fn plain_run_of_key(text: &[u8]) -> usize {
    let short = text.first_chunk::<16>().and_then(|start| start.iter().position(|&byte| !is_plain(byte)));
    if let Some(length) = short { length } else { plain_run(text) }
}

#[inline(always)]
fn is_plain(byte: u8) -> bool {
    // A table takes one branch for each byte, and comparisons take three.
    const PLAIN: [bool; 256] = {
        let (mut plain, mut byte) = ([false; 256], 0x20);
        while byte < 256 {
            plain[byte] = !matches!(byte as u8, b'"' | b'\\');
            byte += 1;
        }
        plain
    };
    PLAIN[usize::from(byte)]
}

/// Where the string ends that goes on at `start`, which must not be inside an escape.
///
/// The common escapes are passed over with masks. In source code a branch for each would be mispredicted.
#[inline(never)]
pub(super) fn closing_quote(text: &[u8], mut start: usize) -> Result<usize, JsonError> {
    // Set if the last block ended in the middle of an escape.
    let mut carried = 0;
    loop {
        let bytes = block_at(&text[start..]);
        let is = |byte| bytes.simd_eq(u8x64::splat(byte));
        let (quotes, backslashes) = (is(b'"'), is(b'\\'));
        let mut to_check = (quotes | bytes.min(u8x64::splat(0x1f)).simd_eq(bytes)).to_bitmask();
        let mut escaped = 0;
        if backslashes.to_bitmask() | carried != 0 {
            let escaping = escaping(backslashes.to_bitmask() & !carried);
            escaped = escaping << 1 | carried;
            carried = escaping >> (BLOCK - 1);
            let common = (quotes | backslashes | is(b'n') | is(b't')).to_bitmask();
            to_check = (to_check & !escaped) | (escaped & !common);
        }
        while to_check != 0 {
            let bit = to_check.trailing_zeros();
            let at = start + bit as usize;
            match (escaped >> bit & 1 == 1, &text[at..]) {
                (true, [b'/' | b'b' | b'f' | b'r', ..]) => {}
                (true, [b'u', a, b, c, d, ..]) if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {}
                (true, _) => return Err(JsonError { problem: "invalid escape", at: at - 1 }),
                (false, [b'"', ..]) => return Ok(at),
                (false, []) => return Err(JsonError { problem: "unfinished string", at }),
                (false, _) => return Err(JsonError { problem: "control character in a string", at }),
            }
            to_check &= to_check - 1;
        }
        start += BLOCK;
    }
}

/// The backslashes that begin an escape: the first of each run, the third, and so on.
fn escaping(backslashes: u64) -> u64 {
    let firsts = backslashes & !(backslashes << 1);
    // Adding a run's first bit clears the whole run.
    let runs_from_odd = backslashes & backslashes.wrapping_add(firsts & EVEN_BITS);
    (backslashes & EVEN_BITS) ^ runs_from_odd
}

/// What lies past the end of `text` reads as control characters.
fn block_at(text: &[u8]) -> u8x64 {
    u8x64::from_array(text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        padded
    }))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};
    use serde::de::IgnoredAny;

    use crate::wire::json::Scanner;

    const PIECES: [&str; 12] =
        [r"\\", r"\\\\\\", r#"\""#, r"\n", r"\r", r"\u00e9", "n", "é", "plain text", r"\", "\"", "\t"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        /// The last three pieces end or break a string, so only one of them is put in.
        #[test]
        fn a_string_ends_where_serde_says(
            mut pieces in prop::collection::vec(select(&PIECES[..9]), 0..60),
            (odd, place) in (select(&PIECES[..]), any::<prop::sample::Index>()),
            last in select(&["\"", "\" ", ""][..]),
        ) {
            pieces.insert(place.index(pieces.len() + 1), odd);
            let text = format!("\"{}{last}", pieces.concat());
            let mut serde = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
            let expected = serde.next().unwrap().ok().map(|_| serde.byte_offset());
            prop_assert_eq!(Scanner::of_checked(text.as_bytes()).value().ok().map(|span| span.end), expected);
        }
    }
}
