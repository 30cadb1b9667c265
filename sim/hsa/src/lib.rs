//! The software AMD GPU: a libhsa-runtime64.so.1 that executes gfx9 code.
