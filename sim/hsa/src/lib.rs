//! The software AMD GPU: a `libhsa-runtime64.so.1` that executes gfx9 machine code.
//!
//! `api` holds the C exports, which only translate. `runtime` is the HSA runtime behind them,
//! `gpu` runs one kernel, and `isa` one instruction.

mod api;
mod gpu;
mod isa;
mod runtime;
#[cfg(test)]
mod testing;
