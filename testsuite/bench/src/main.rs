//! Compares gompx's plugins with GCC's. `make bench` and the hardware bundle supply the arguments.

mod accept;
mod callgrind;
mod cases;
mod checker;
mod clock;
mod counts;
mod image;
mod jit;
mod kernels;
mod launch;
mod nvjitlink;
mod plot;
mod rounds;
mod stats;
mod switches;
mod table;
mod timing;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Time every case on a GPU
    Time(timing::Options),
    /// Time each optimisation against its off switch, on a GPU
    TimeSwitches(switches::Options),
    /// Count driver calls and bytes on a software GPU
    Count(counts::Options),
    /// Time OpenMP's kernels on a GPU, beside OpenACC and hand-written PTX
    TimeKernels(kernels::timing::Options),
    /// Count those kernels' instructions and memory traffic on a software GPU
    CountKernels(kernels::counts::Options),
    /// Count the host instructions inside the plugin with callgrind
    Instructions(callgrind::Options),
    /// Measure what the checker adds to a run on a software GPU
    Checker(checker::Options),
    /// Time NVIDIA's JIT on programs' PTX, whole and pruned
    Jit(jit::Options),
    /// Check that NVIDIA's JIT accepts programs' pruned PTX
    Accept(accept::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Time(options) => timing::run(&options),
        Command::TimeSwitches(options) => switches::run(&options),
        Command::Count(options) => counts::run(&options),
        Command::TimeKernels(options) => kernels::timing::run(&options),
        Command::CountKernels(options) => kernels::counts::run(&options),
        Command::Instructions(options) => callgrind::run(&options),
        Command::Checker(options) => checker::run(&options),
        Command::Jit(options) => jit::run(&options),
        Command::Accept(options) => accept::run(&options),
    }
}
