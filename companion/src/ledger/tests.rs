//! The rules alone. Whole programs compare them with libgomp.

use std::cell::RefCell;
use std::ops::Range;

use gompx_common::link::SiteKind::{self, *};

use super::rules::{Facts, Pass};
use super::table::Table;
use super::*;
use crate::maps::{Columns, kind};

const TO: u16 = kind::TO as u16;
const FROM: u16 = kind::FROM as u16;
const TOFROM: u16 = TO | FROM;
const DEVICE_OFFSET: usize = 0x1000_0000;

/// Stands for libgomp, which has just the ranges that a test gives it.
#[derive(Default)]
struct Fake(RefCell<Vec<Range<usize>>>);

impl Facts for Fake {
    fn device_address(&self, host: usize) -> Option<usize> {
        self.0.borrow().iter().any(|range| range.contains(&host)).then_some(host + DEVICE_OFFSET)
    }

    fn is_settled(&self, _: usize) -> bool {
        true
    }

    fn declared_variable(&self, _: usize) -> Option<Range<usize>> {
        None
    }

    fn shares(&self, _: &Item) -> bool {
        false
    }
}

#[derive(Default)]
struct Bench {
    table: Table,
    libgomp: Fake,
    is_openacc: bool,
}

impl Bench {
    /// Makes a call, after which libgomp has the ranges from the starts to the ends in `left`.
    fn call(&mut self, kind: SiteKind, entries: &[Columns], left: &[(usize, usize)]) -> Vec<Outcome> {
        let call = Call::new(kind, if self.is_openacc { c"acc test" } else { c"test" });
        // SAFETY: no entry is an iterator's.
        let items = unsafe { Item::all_of(entries) };
        let mut outcomes = Pass::new(&mut self.table, &call, &self.libgomp).apply(items);
        self.libgomp.0.replace(left.iter().map(|&(start, end)| start..end).collect());
        if kind == Region {
            Pass::new(&mut self.table, &call, &self.libgomp).release(&mut outcomes);
        }
        Pass::new(&mut self.table, &call, &self.libgomp).confirm(&mut outcomes);
        outcomes
    }
}

fn kept(count: usize) -> Option<Release> {
    Some(Release::Kept(References::Counted(count)))
}

#[test]
fn the_members_of_a_struct_share_a_count_and_go_together() {
    let (mut bench, both) = (Bench::default(), [(108, 112), (116, 120)]);
    let entries = [(100, 2, kind::STRUCT.into()), (108, 4, TO), (116, 4, TO)];
    let entered = bench.call(EnterData, &entries, &both);
    assert_eq!(entered[1].mapping.as_ref().unwrap().on_device, Some(116 + DEVICE_OFFSET));
    assert_eq!(bench.call(Region, &entries, &both)[1].release, kept(1));
    let stranger = bench.call(Region, &[(100, 1, kind::STRUCT.into()), (124, 4, TO)], &both);
    assert_eq!(stranger[0].action, Action::Fatal(Fault::OtherMember));
    assert_eq!(bench.call(ExitData, &[(116, 4, FROM)], &[])[0].release, Some(Release::Deleted));
    assert!(bench.table.overlapping(&(100..200)).is_none());
}

#[test]
fn only_an_implicit_map_may_be_larger_than_what_is_present() {
    let (mut bench, part) = (Bench::default(), [(120, 140)]);
    bench.call(EnterData, &[(120, 20, TO)], &part);
    assert_eq!(
        bench.call(Region, &[(100, 80, u16::from(kind::IMPLICIT) | TOFROM)], &part)[0].release,
        kept(1)
    );
    assert_eq!(bench.call(Region, &[(100, 80, TOFROM)], &part)[0].action, Action::Fatal(Fault::Overlaps));
}

#[test]
fn openacc_releases_only_dynamic_references() {
    let (mut bench, all) = (Bench { is_openacc: true, ..Bench::default() }, [(100, 180)]);
    bench.call(DataStart, &[(100, 80, TOFROM)], &all);
    assert_eq!(bench.call(ExitData, &[(100, 80, FROM)], &all)[0].release, kept(1));
    (0..2).for_each(|_| _ = bench.call(EnterData, &[(100, 80, TO)], &all));
    let finalized = bench.call(ExitData, &[(100, 80, kind::FORCE_FROM.into())], &all);
    assert_eq!((finalized[0].release, finalized[0].copies_from_device), (kept(1), false));
}

#[test]
fn libgomp_is_right_where_the_ledger_differs() {
    let mut bench = Bench::default();
    bench.call(EnterData, &[(100, 40, TO)], &[(100, 140)]);
    bench.libgomp.0.replace(vec![500..600, 700..800]);
    let outcomes = bench.call(Region, &[(100, 80, TOFROM), (500, 100, TOFROM)], &[(500, 600)]);
    assert_eq!([outcomes[0].action, outcomes[1].action], [Action::Created, Action::Present]);
    assert!(
        outcomes[0].copies_from_device && !outcomes[1].copies_from_device && !outcomes[1].copies_to_device
    );
    assert!(bench.call(ExitData, &[(500, 100, FROM)], &[])[0].copies_from_device);
}
