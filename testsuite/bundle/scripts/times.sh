# shellcheck shell=bash disable=SC2034,SC2154
# The parts that take times. docs/internals/performance.md has the targets.

# The most that a benchmark spends on further rounds. It always begins one.
repeat_seconds=200

# benchmark NAME SECONDS SUBCOMMAND OPTION...: what `make bench` times on a GPU.
benchmark() {
    local gcc=$here/gcc-16 seconds=$(($2 < repeat_seconds ? $2 : repeat_seconds)) running="the $1"
    [[ -z $GOMPX_SIM && $seconds -gt 0 ]] || seconds=0
    heading "${1^}, with GCC 16"
    begin_progress
    launch 999999 "$here/lib" "$here/bench/gompx-bench" "${@:3}" --seconds "$seconds" --progress "$progress" \
        --programs "$here/bench" --plugin "$here/gompx/$WITNESS_PLUGIN" --stock "$gcc/stock/$WITNESS_PLUGIN" \
        --companion "$here/companion/libgompx.so.1" --loader "$loader" --library-path "$gcc/lib:$search"
    end_progress
    [[ $verdict != late || $stderr != *'Failed with gompx:'* ]] || verdict=FAIL
    # All that it said is in the results already.
    : >"$scratch/stdout" 2>"$scratch/stderr"
    record gompx "$1"
}

part_switches() {
    benchmark 'switch benchmark' "$1" time-switches
}

part_times() {
    benchmark benchmark "$1" time --plot "${result%.txt}.svg"
}

part_kernels() {
    benchmark 'kernel benchmark' "$1" time-kernels
}

part_regions() {
    local gcc mode plugins count
    count=$(size 1000 2)
    heading 'A region with one mapped scalar: three runs of each, interleaved'
    for gcc in "${gccs[@]}"; do
        for mode in plain teams; do
            for plugins in gompx stock gompx stock gompx stock; do
                with "$plugins" "$gcc" special/small_region "$count" "$mode"
                if [[ $verdict == pass ]]; then
                    say "${gcc##*/} $mode $plugins: ${stdout%$'\n'}"
                    has_recorded=true
                else
                    record "$plugins" "${gcc##*/} $mode regions"
                fi
            done
        done
    done
}
