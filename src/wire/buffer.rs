//! Room for a message of any size, without reserving much more than it needs.

use bytes::BytesMut;

/// Makes room for `more` bytes.
pub fn reserve(buffer: &mut BytesMut, more: usize) {
    buffer.reserve(more);
}

/// Appends `bytes`.
pub fn append(buffer: &mut BytesMut, bytes: &[u8]) {
    reserve(buffer, bytes.len());
    buffer.extend_from_slice(bytes);
}
