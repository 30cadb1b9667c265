//! The pool, the pinned and managed heaps, and the buffers of copies.

pub(crate) mod heap;
pub(crate) mod pipeline;
pub(crate) mod pool;
pub(crate) mod reuse;
pub mod ring;
pub(crate) mod tables;

pub use self::heap::Found;
