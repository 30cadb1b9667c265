//! The software NVIDIA GPU: a `libcuda.so.1` that links and executes PTX.
//!
//! Each layer uses only those after it: [`api`] is the C boundary, [`driver`] holds contexts,
//! streams and memory, [`exec`] runs warps, [`isa`] decodes instructions, and [`ptx`] reads text.

mod api;
mod driver;
mod exec;
mod isa;
mod ptx;
