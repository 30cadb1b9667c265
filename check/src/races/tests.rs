use std::collections::BTreeSet;

use gompx_sim_core::check::{LaneUse, Thread};

use super::*;

const LOCK: u64 = 0x100;
const A: Thread = Thread { team: 0, index: 0 };
const B: Thread = Thread { team: 0, index: 1 };
const OTHER_TEAM: Thread = Thread { team: 1, index: 0 };

#[derive(Default)]
struct Kernel {
    clocks: Clocks,
    shadow: Shadow,
}

impl Kernel {
    /// The kinds of the accesses that it races with.
    fn access(&mut self, thread: Thread, kind: Kind, offset: u64, size: u64) -> Vec<Kind> {
        self.in_lanes(thread, kind, 0, &[(NO_LANE, offset)], size)
    }

    fn in_lanes(
        &mut self,
        thread: Thread,
        kind: Kind,
        site: u16,
        lanes: &[(u8, u64)],
        size: u64,
    ) -> Vec<Kind> {
        self.clocks.step(thread, site, if lanes.len() > 1 { LaneUse::Iterations } else { LaneUse::Together });
        let (now, mut races) = (self.clocks.now(thread).unwrap(), Vec::new());
        for &(lane, offset) in lanes {
            let cell = Cell { segment: now.segment, site, lane, kind };
            self.shadow.access(offset, size, 1, cell, &now, |_, old, _| races.push(old.kind));
        }
        races
    }

    fn hand_over(&mut self, from: Thread, to: Thread, has_fence: bool) {
        if has_fence {
            self.clocks.fence(from);
        }
        self.clocks.step(from, 0, LaneUse::Together);
        self.clocks.release(from, LOCK);
        self.clocks.acquire(to, LOCK);
    }
}

#[test]
fn a_write_races_with_whichever_reader_is_not_the_writer() {
    for writer in [A, B, OTHER_TEAM] {
        let mut kernel = Kernel::default();
        for reader in [A, B, OTHER_TEAM] {
            assert_eq!(kernel.access(reader, Kind::Read, 0, 8), []);
        }
        assert_ne!(kernel.access(writer, Kind::Write, 0, 8), []);
    }
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let mut kernel = Kernel::default();
    kernel.access(A, Kind::Write, 8, 8);
    kernel.access(A, Kind::Write, 0, 1);
    assert_eq!(kernel.access(B, Kind::Write, 1, 1), []);
    assert_eq!(kernel.access(B, Kind::Read, 15, 1), [Kind::Write]);
}

#[test]
fn a_barrier_orders_only_its_own_team() {
    let mut kernel = Kernel::default();
    kernel.access(A, Kind::Write, 0, 4);
    kernel.clocks.barrier(0);
    kernel.clocks.barrier(1);
    assert_eq!(kernel.access(B, Kind::Read, 0, 4), []);
    assert_eq!(kernel.access(OTHER_TEAM, Kind::Read, 0, 4), [Kind::Write]);
}

#[test]
fn an_atomic_orders_other_data_only_after_a_fence() {
    for (has_fence, races) in [(true, &[][..]), (false, &[Kind::Write])] {
        let mut kernel = Kernel::default();
        kernel.access(B, Kind::Write, 0, 4);
        kernel.clocks.barrier(0);
        kernel.hand_over(A, OTHER_TEAM, has_fence);
        assert_eq!(kernel.access(OTHER_TEAM, Kind::Write, 0, 4), races);
    }
}

#[test]
fn a_release_does_not_cover_what_follows_it() {
    let mut kernel = Kernel::default();
    kernel.hand_over(A, B, true);
    kernel.access(A, Kind::Write, 0, 4);
    assert_eq!(kernel.access(B, Kind::Atomic, 0, 4), [Kind::Write]);
}

#[test]
fn lanes_may_read_ahead_but_not_write_ahead() {
    let (own, next) = ([(0, 0), (1, 8)], [(0, 8), (1, 16)]);
    for (read, written, races) in [(next, own, &[][..]), (own, next, &[Kind::Read])] {
        let mut kernel = Kernel::default();
        kernel.in_lanes(A, Kind::Read, 1, &read, 8);
        assert_eq!(kernel.in_lanes(A, Kind::Write, 2, &written, 8), races);
    }
}

#[test]
fn one_trip_of_a_simd_loop_follows_the_last() {
    let mut kernel = Kernel::default();
    kernel.in_lanes(A, Kind::Write, 1, &[(0, 0), (1, 8)], 8);
    assert_eq!(kernel.in_lanes(A, Kind::Write, 1, &[(0, 8), (1, 16)], 8), []);
}

#[test]
fn a_run_of_lanes_finds_and_leaves_what_its_lanes_would_one_by_one() {
    let mut rng = gompx_sim_core::Rng::with_seed(1);
    for _ in 0..300 {
        let (mut clocks, mut together, mut apart) = (Clocks::default(), Shadow::default(), Shadow::default());
        for site in 0..12 {
            let (thread, size) = ([A, A, B, OTHER_TEAM][rng.usize(..4)], [4, 8, 8][rng.usize(..3)]);
            let kind = [Kind::Read, Kind::Read, Kind::Rewrite, Kind::Write][rng.usize(..4)];
            let (offset, count, has_lanes) = (8 * rng.u64(..6), rng.usize(1..9), rng.bool());
            clocks.step(thread, site % 5, if has_lanes { LaneUse::Iterations } else { LaneUse::Together });
            let now = clocks.now(thread).unwrap();
            let cell = |lane| Cell {
                segment: now.segment,
                site,
                lane: if has_lanes { lane } else { NO_LANE },
                kind,
            };
            let mut races = [BTreeSet::new(), BTreeSet::new()];
            together.access(offset, size, count, cell(0), &now, |_, old, _| _ = races[0].insert(old.site));
            for lane in 0..count as u8 {
                let offset = offset + size * u64::from(lane);
                apart.access(offset, size, 1, cell(lane), &now, |_, old, _| _ = races[1].insert(old.site));
            }
            assert_eq!(races[0], races[1]);
            assert!(together.accesses().eq(apart.accesses()));
        }
    }
}
