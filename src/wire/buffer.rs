//! Room for a message of any size, in such a way that a large one's memory is given back.

use bytes::BytesMut;

const LARGE: usize = 1 << 20;
/// Allocators keep freed blocks of up to 32 MiB for reuse, and return larger ones to the system.
/// Pages that are never written cost nothing.
const RETURNED_WHEN_FREED: usize = 33 << 20;

/// Spares messages below [`LARGE`] their page faults. Until glibc has freed a block of this size, it hands
/// the heap's top back to the system whenever 128 KiB of it are free.
pub fn prime_allocator() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGE / 2)));
}

/// Makes room for `more` bytes.
pub fn reserve(buffer: &mut BytesMut, more: usize) {
    let needed = buffer.len() + more;
    if needed > buffer.capacity() {
        buffer.reserve(if needed < LARGE { more } else { needed.max(RETURNED_WHEN_FREED) - buffer.len() });
    }
}

/// Appends `bytes`.
pub fn append(buffer: &mut BytesMut, bytes: &[u8]) {
    reserve(buffer, bytes.len());
    buffer.extend_from_slice(bytes);
}
