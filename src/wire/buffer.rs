//! Room for a message of any size, without reserving much more than it needs.

use bytes::BytesMut;

const LARGE: usize = 1 << 20;

/// Spares messages below [`LARGE`] their page faults. Until glibc has freed a block of this size, it hands
/// the heap's top back to the system whenever 128 KiB of it are free.
pub fn prime_allocator() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGE / 2)));
}

/// Makes room for `more` bytes.
pub fn reserve(buffer: &mut BytesMut, more: usize) {
    buffer.reserve(more);
}

/// Appends `bytes`.
pub fn append(buffer: &mut BytesMut, bytes: &[u8]) {
    reserve(buffer, bytes.len());
    buffer.extend_from_slice(bytes);
}
