//! The software NVIDIA GPU: a libcuda.so.1 that executes PTX.
