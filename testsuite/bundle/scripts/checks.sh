# shellcheck shell=bash disable=SC2034,SC2154
# The parts that look for right answers. The newest GCC comes first.

gccs=()
for gcc in "$here"/gcc-*; do gccs=("$gcc" "${gccs[@]}"); done

# size REAL SIMULATED
size() {
    if [[ -z $GOMPX_SIM ]]; then echo "$1"; else echo "$2"; fi
}

# check NAME PROGRAM ARGUMENT...: with gompx and $gcc.
# A right answer says nothing of a path that was not taken, so the output must have $shows, if that is set.
check() {
    local name="${gcc##*/} $1"
    shift
    with gompx "$gcc" "$@"
    [[ $verdict != pass || $stdout$stderr == *"$shows"* ]] || verdict=skip reason='right, but the path was not taken here'
    record gompx "$name"
    [[ $verdict != FAIL ]] || blame "$gcc" "$@"
}

# risk PATH PROGRAM ARGUMENT...
risk() {
    check "$1: ${2##*/}${3:+ ${*:3}}" "${@:2}"
}

# A program for each path that has no counterpart in GCC's plugins.
first_risks() {
    local defers=auto
    # The nowait kernel waits for the host, and under WSL2 the default is to run it at once.
    [[ $attributes != *'device0.concurrent_managed_access: 0'* ]] || defers=on
    if [[ $plugin == nvptx ]]; then
        GOMP_DEBUG=1 shows='gompx: pruned' risk pruning pass/device_runtime
        risk 'team arenas' special/team_starts plain
        GOMPX_FAST_KERNELS=on GOMP_DEBUG=1 shows=': Rewritten' risk 'fast kernels' special/loops
    fi
    risk 'pools and the upload ring' special/random_maps 1 "$(size 100 1)"
    GOMPX_COPY_THRESHOLD=64K GOMPX_COPY_THREADS=4 GOMP_DEBUG=1 shows='large copies use' \
        risk 'large copies' special/large_copies "$(size 20 1)" pageable
    GOMPX_NOWAIT=$defers without='stock GOMPX_NOWAIT GOMPX_POOL_LIMIT' risk nowait special/overlap heap
    without='stock GOMPX_SNAPSHOT_LIMIT' risk 'OpenACC async' special/queued
    without=stock shows=reached risk 'pinned memory' memory/pinned
    without=stock shows=reached risk 'managed memory' memory/managed
    GOMP_RUNTIME_USM=enabled shows=zero-copy risk zero-copy memory/zero_copy
}

# The same paths under more strain, and those that only a new GCC has.
further_risks() {
    risk 'reverse offload' special/reverse_offload
    if [[ $plugin == nvptx ]]; then
        risk 'team arenas' special/team_starts crowded
        GOMPX_FAST_KERNELS=on GOMP_DEBUG=1 shows=': Rewritten' risk 'fast kernels' special/dot "$(size 10000000 1000)"
        GOMPX_FAST_KERNELS=on GOMP_DEBUG=1 shows=': Rewritten' risk 'fast kernels' special/unproved
    fi
    risk 'pools and the upload ring' special/small_region "$(size 10000 2)" teams
    # Only arrays of this size reach the default threshold, and a software GPU would take minutes over them.
    [[ -n $GOMPX_SIM ]] || GOMP_DEBUG=1 shows='large copies use' risk 'large copies' pass/stream_triad 10000000
    risk nowait special/frames
    risk 'OpenACC async' special/queues "$(size 100 1)"
    risk 'OpenACC async' special/crowd_openacc
    without=stock risk 'many threads' special/crowd
    # Not every AMD GPU has managed memory.
    [[ $plugin != nvptx ]] || without=stock risk 'all allocators' special/allocator_churn 1
    GOMP_RUNTIME_USM=enabled shows=zero-copy risk zero-copy special/random_maps 1 "$(size 20 1)"
    shares=true risk zero-copy memory/required
}

part_risks() {
    local gcc=${gccs[0]}
    heading 'Right answers on the riskiest paths'
    first_risks
    further_risks
    for gcc in "${gccs[@]:1}"; do first_risks; done
}

part_programs() {
    local gcc program case arguments
    heading Tests
    for gcc in "${gccs[@]}"; do
        for program in "$gcc"/pass/*; do
            program=${program##*/} program=${program%.gz} arguments=()
            case ${GOMPX_SIM:+sim}:$program in
            sim:conjugate_gradient) arguments=(4) ;;
            sim:heat_stencil) arguments=(13 3) ;;
            sim:stream_triad) arguments=(1111 1) ;;
            :conjugate_gradient | :heat_stencil) arguments=(300) ;;
            :stream_triad) arguments=(10000000) ;;
            esac
            without=stock check "$program" "pass/$program" "${arguments[@]}"
            with stock "$gcc" "pass/$program" "${arguments[@]}"
            record stock "${gcc##*/} $program"
        done
        ends_with=1 with gompx "$gcc" special/abort
        [[ $verdict != pass || $stderr == *'kernel main'?_omp_fn* ]] || verdict=FAIL
        record gompx "${gcc##*/} abort names the kernel"
        [[ $plugin == nvptx ]] || continue
        for case in primary primary-released adopted-then-destroyed switched reset restarted; do
            check "contexts $case" special/contexts "$case"
        done
    done
}

# probe_memory PROGRAM. Its answers depend on the GPU, so they are recorded;
# docs/reference/memory-tables.md says what to expect.
probe_memory() {
    local plugins answer shares=''
    local -x GOMP_RUNTIME_USM=enabled GOMPX_USM_MAPS=copy GOMPX_LOWLAT_POOL=max
    [[ $1 != required* && $1 != placement ]] || shares=true
    for plugins in stock alone gompx; do
        with "$plugins" "$gcc" "memory/$1"
        read -rd '' answer <<<"$stdout$stderr"
        answer=${answer##*$'\n'}
        [[ $verdict == late ]] || say "      $plugins: ${answer:0:100} (status $status)"
    done
    record gompx "${gcc##*/} $1"
    [[ $1 != required || $verdict != skip ]] || can_share=false
    [[ $verdict != FAIL ]] || without=stock blame "$gcc" "memory/$1"
}

part_memory() {
    local gcc program mode can_share=true
    heading 'Memory features'
    for gcc in "${gccs[@]}"; do
        for program in "$gcc"/memory/*; do
            program=${program##*/}
            probe_memory "${program%.gz}"
        done
        [[ -e $gcc/special/hints.gz && $can_share == true ]] || continue
        for mode in none prefetch allocated results; do
            without=stock check "hints $mode" special/hints "$mode"
        done
    done
}

# gcc_test NAME VARIABLE...: one that fails with the stock plugin too says nothing about gompx, and is skipped.
gcc_test() {
    local name="${gcc##*/} $1" ours
    (($# == 1)) || local -x "${@:2}"
    with gompx "$gcc" "conformance/$1"
    [[ $status == unstarted ]] || ((++started))
    if [[ $verdict != FAIL ]]; then
        record gompx "$name"
        return
    fi
    ours=("$status" "$reason")
    cp "$scratch"/{stdout,stderr} "$scratch/ours"
    with stock "$gcc" "conformance/$1"
    if [[ $verdict == FAIL || $verdict == skip ]]; then
        record stock "$name"
        verdict=skip reason=''
        record gompx "$name"
        return
    fi
    local stock_verdict=$verdict
    cp "$scratch"/ours/* "$scratch"
    verdict=FAIL status=${ours[0]} reason=${ours[1]} record gompx "$name"
    verdict=$stock_verdict say_rerun 'with the stock plugin'
    without=stock blame "$gcc" "conformance/$1"
}

part_gcc() {
    local gcc=${gccs[0]} lines line fields started=0
    heading "GCC's own tests"
    mapfile -t lines <"$gcc/conformance/list"
    # Some of the tests open this file.
    mkdir -p "$scratch/ours" && cp "$gcc/conformance/subr.ptx" "$scratch" && cd "$scratch" || return
    for line in "${lines[@]}"; do
        IFS=$'\t' read -ra fields <<<"$line"
        gcc_test "${fields[@]}"
    done
    cd "$OLDPWD" || return
    say "$started of ${#lines[@]} were run."
}
