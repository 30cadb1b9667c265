//! What the software GPUs share: machines, memory, scheduling and counters.
