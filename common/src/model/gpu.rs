//! A GPU that keeps the promises of [`Gpu`] and no more: work runs as late as they allow, or at a
//! random earlier call. Memory holds one word at an address, and a kernel adds one to its `vars`.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use shuttle::rand::{Rng, thread_rng};

use crate::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::driver::{Advice, Allocator, Ending, Foreign, Gpu, HostCall, Launch, Loaded, Named, Names};
use crate::error::{Error, Result};
use crate::image::{Image, PtxCode};
use crate::interop::{Interop, Runtime};
use crate::launch::{Dimensions, Geometry, Request, Shape};
use crate::queue::{Mark, Stream};
use crate::rectangle::Rectangle;
use crate::sync::{Mutex, MutexGuard, lock};

const DEFAULT_LANE: usize = 0;
const STACK_BYTES: u64 = 1 << 20;

macro_rules! unused {
    ($(fn $name:ident($($type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $(_: $type),*) -> $result {
            unreachable!("no scenario calls this")
        }
    )*};
}

enum Work {
    /// From a host address, which is read only now.
    Upload(DeviceAddr, usize),
    Download(usize, DeviceAddr),
    Kernel(Launch),
    /// Another library's kernel, which expects a value.
    Read(DeviceAddr, u64),
    Follow(Point),
}

/// A lane, and how much work it has been given.
#[derive(Clone, Copy)]
struct Point(usize, usize);

#[derive(Default)]
struct Lane {
    pending: VecDeque<Work>,
    done: usize,
}

#[derive(Default)]
pub struct Card {
    capacity: u64,
    next: u64,
    held: BTreeMap<DeviceAddr, u64>,
    words: BTreeMap<DeviceAddr, u64>,
    lanes: Vec<Lane>,
    marks: Vec<Option<Point>>,
}

impl Card {
    pub fn new(capacity: u64) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            capacity,
            next: 1 << 20,
            lanes: vec![Lane::default()],
            ..Self::default()
        }))
    }

    /// As cuBLAS might on a stream of its own: only a wait for the whole device covers it.
    pub fn read_for_another_library(&mut self, address: DeviceAddr, expected: u64) {
        let lane = self.add_lane();
        self.push(lane, Work::Read(address, expected));
    }

    pub fn has_nothing_left(&self) -> bool {
        let is_idle = self.lanes.iter().all(|lane| lane.pending.is_empty());
        is_idle && self.held.is_empty() && self.marks.iter().all(Option::is_none)
    }

    fn add_lane(&mut self) -> usize {
        self.lanes.push(Lane::default());
        self.lanes.len() - 1
    }

    fn end_of(&self, lane: usize) -> Point {
        Point(lane, self.lanes[lane].done + self.lanes[lane].pending.len())
    }

    fn push(&mut self, lane: usize, work: Work) -> Point {
        if let Work::Kernel(new) = &work {
            let shares = |other: &Work| matches!(other, Work::Kernel(old) if old.scratch == new.scratch);
            let is_shared = self.lanes.iter().flat_map(|lane| &lane.pending).any(shares);
            assert!(new.scratch == DeviceAddr::NULL || !is_shared, "two kernels have the same stacks");
        }
        self.lanes[lane].pending.push_back(work);
        self.end_of(lane)
    }

    fn push_after_copies(&mut self, lane: usize, work: Work) -> Point {
        self.push(lane, Work::Follow(self.end_of(DEFAULT_LANE)));
        self.push(lane, work)
    }

    fn reach(&mut self, Point(lane, count): Point) {
        while self.lanes[lane].done < count {
            let work = self.lanes[lane].pending.pop_front().expect("no lane waits for itself");
            self.lanes[lane].done += 1;
            self.execute(work);
        }
    }

    fn finish(&mut self, lane: usize) {
        self.reach(self.end_of(lane));
    }

    fn finish_all(&mut self) {
        (0..self.lanes.len()).for_each(|lane| self.finish(lane));
    }

    fn execute(&mut self, work: Work) {
        match work {
            // SAFETY: the scenarios' host words outlive the work, and `free_pinned` checks the ring's.
            Work::Upload(to, from) => *self.word(to) = unsafe { (from as *const u64).read_unaligned() },
            // SAFETY: as above.
            Work::Download(to, from) => unsafe { (to as *mut u64).write(*self.word(from)) },
            Work::Kernel(Launch { vars, scratch, .. }) => {
                *self.word(vars) += 1;
                if scratch != DeviceAddr::NULL {
                    *self.word(scratch) = u64::MAX;
                }
            }
            Work::Read(address, expected) => assert_eq!(*self.word(address), expected, "reused too soon"),
            Work::Follow(point) => self.reach(point),
        }
    }

    fn word(&mut self, address: DeviceAddr) -> &mut u64 {
        let holder = self.held.range(..=address).next_back();
        assert!(
            holder.is_some_and(|(&start, &len)| Span { start, len }.holds(address, 8)),
            "{address} is freed"
        );
        self.words.entry(address).or_default()
    }
}

/// With `STREAMS` it behaves as CUDA does, and otherwise as HSA.
pub struct Model<const STREAMS: bool> {
    pub card: Arc<Mutex<Card>>,
    pub pinned: OnceLock<Span>,
}

/// Each driver call lets the other threads and the device move on.
fn call(card: &Mutex<Card>) -> MutexGuard<'_, Card> {
    let mut card = lock(card);
    let lane = thread_rng().gen_range(0..32 * card.lanes.len());
    if card.lanes.get(lane).is_some_and(|lane| !lane.pending.is_empty()) {
        let next = Point(lane, card.lanes[lane].done + 1);
        card.reach(next);
    }
    card
}

impl<const STREAMS: bool> Allocator for Model<STREAMS> {
    fn allocate(&self, len: u64) -> Result<DeviceAddr> {
        let mut card = call(&self.card);
        if card.held.values().sum::<u64>() + len > card.capacity {
            return Err(Error::OutOfMemory { call: "allocate" });
        }
        let start = DeviceAddr(card.next);
        card.next += len.next_multiple_of(256);
        card.held.insert(start, len);
        Ok(start)
    }

    fn free(&self, start: DeviceAddr) -> Result<()> {
        self.wait_until_idle()?;
        call(&self.card).held.remove(&start).map(drop).ok_or(Error::NotDeviceMemory(start))
    }

    fn wait_until_idle(&self) -> Result<()> {
        let mut card = call(&self.card);
        if STREAMS {
            card.finish_all()
        } else {
            card.finish(DEFAULT_LANE)
        }
        Ok(())
    }
}

impl<const STREAMS: bool> Gpu for Model<STREAMS> {
    type Entered<'a> = ();
    type Code<'a> = PtxCode<'a>;
    type Module = ();
    type Kernel = ();

    const LOOPS_OVER_TEAMS: bool = true;
    const INDIRECT_TABLE: &'static CStr = c"";
    const REVERSE_TABLE: &'static CStr = c"";
    const WAITS_FOR_ALL_KERNELS: bool = STREAMS;

    fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        self.upload_later(to, from, 0).and_then(|()| self.finish_copies())
    }

    fn upload_later(&self, to: DeviceAddr, from: HostSource, _: usize) -> Result<()> {
        call(&self.card).push(DEFAULT_LANE, Work::Upload(to, from.as_ptr() as usize));
        Ok(())
    }

    fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        call(&self.card).push(DEFAULT_LANE, Work::Download(to.as_ptr() as usize, from));
        self.finish_copies()
    }

    fn finish_copies(&self) -> Result<()> {
        call(&self.card).finish(DEFAULT_LANE);
        Ok(())
    }

    /// The wait covers what was queued before the launch, and nothing that came later.
    fn run(&self, _: &(), launch: Launch, _: &dyn Fn(HostCall) -> Result<()>) -> Result<Ending> {
        let mut card = call(&self.card);
        let waits_for_all = STREAMS && matches!(launch.shape, Shape::OpenMp(_));
        let mut ends =
            Vec::from_iter((0..card.lanes.len()).filter(|_| waits_for_all).map(|it| card.end_of(it)));
        let lane = card.add_lane();
        ends.push(card.push_after_copies(lane, Work::Kernel(launch)));
        drop(card);
        let mut card = call(&self.card);
        ends.into_iter().for_each(|end| card.reach(end));
        Ok(Ending::Returned)
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream<()>>>> {
        Ok(STREAMS.then(|| {
            Box::new(ModelStream { card: self.card.clone(), lane: call(&self.card).add_lane() }) as _
        }))
    }

    /// Not a point at which threads switch, since it runs inside one of the standard library's locks.
    fn allocate_pinned(&self, len: u64) -> Result<DeviceAddr> {
        let start = crate::pages::map(len)?;
        self.pinned.set(Span { start, len }).expect("only the ring is pinned");
        Ok(start)
    }

    fn free_pinned(&self, _: DeviceAddr) -> Result<()> {
        assert!(call(&self.card).lanes[DEFAULT_LANE].pending.is_empty(), "an upload may still read it");
        // SAFETY: the pages are from `allocate_pinned`, and no work is left that reads them.
        unsafe { crate::pages::unmap(*self.pinned.get().expect("it was allocated")) };
        Ok(())
    }

    fn load(&self, _: &Image<PtxCode>) -> Result<Loaded<Self>> {
        let kernels = vec![Some(Named::new(c"increment", ()))];
        Ok(Loaded { module: (), kernels, variables: Vec::new(), constructor: None, destructor: None })
    }

    fn scratch_bytes(&self, _: &(), shape: Shape) -> u64 {
        if STREAMS && matches!(shape, Shape::OpenAcc(_)) { 0 } else { STACK_BYTES }
    }

    fn enter(&self) -> Result<()> {
        Ok(())
    }

    fn close(self) -> Result<()> {
        Ok(())
    }

    fn variable(&self, _: &PtxCode, _: &(), _: &CStr) -> Result<Option<Span>> {
        Ok(None)
    }

    fn geometry(&self, _: &(), _: Request) -> Geometry {
        Geometry::SINGLE
    }

    fn foreign_allocation(&self, _: DeviceAddr) -> Result<Foreign> {
        Ok(Foreign::Invalid)
    }

    unused! {
        fn reaches_foreign(DeviceAddr, u64) -> Result<bool>;
        fn is_pageable(DeviceAddr) -> Result<bool>;
        fn advise(Span, Advice) -> Result<bool>;
        fn copy(DeviceAddr, DeviceAddr, u64) -> Result<()>;
        fn fill(DeviceAddr, u8, u64) -> Result<()>;
        fn dimensions(&Named<()>, Dimensions, Dimensions) -> Result<Dimensions>;
        fn on_chip_bytes(&(), Shape) -> u32;
        fn openacc_names() -> Result<Names>;
        fn free_bytes() -> Result<Option<u64>>;
        fn open_interop(&[Runtime], bool) -> Result<Box<dyn Interop>>;
    }

    unsafe fn copy_rectangle(&self, _: &Rectangle) -> Result<bool> {
        Ok(false)
    }
}

struct ModelStream {
    card: Arc<Mutex<Card>>,
    lane: usize,
}

impl ModelStream {
    fn push(&self, work: Work) -> Result<()> {
        call(&self.card).push_after_copies(self.lane, work);
        Ok(())
    }
}

impl Stream<()> for ModelStream {
    fn upload(&self, to: DeviceAddr, from: HostSource<'static>) -> Result<()> {
        self.push(Work::Upload(to, from.as_ptr() as usize))
    }

    fn download(&self, to: HostTarget<'static>, from: DeviceAddr) -> Result<()> {
        self.push(Work::Download(to.as_ptr() as usize, from))
    }

    fn launch(&self, _: &(), launch: Launch) -> Result<()> {
        self.push(Work::Kernel(launch))
    }

    fn mark(&self) -> Result<Mark> {
        let mut card = call(&self.card);
        let end = card.end_of(self.lane);
        card.marks.push(Some(end));
        Ok(Mark(card.marks.len() - 1))
    }

    fn has_passed(&self, mark: Mark) -> Result<bool> {
        let card = call(&self.card);
        let Point(lane, count) = card.marks[mark.0].expect("the mark is live");
        Ok(card.lanes[lane].done >= count)
    }

    fn follow(&self, mark: Mark) -> Result<()> {
        let point = call(&self.card).marks[mark.0].expect("the mark is live");
        self.push(Work::Follow(point))
    }

    fn release(&self, mark: Mark) {
        call(&self.card).marks[mark.0].take().expect("a mark is released once");
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(call(&self.card).lanes[self.lane].pending.is_empty())
    }

    fn synchronize(&self) -> Result<()> {
        call(&self.card).finish(self.lane);
        Ok(())
    }

    unused! {
        fn copy(DeviceAddr, DeviceAddr, u64) -> Result<()>;
        fn call_back(Box<dyn FnOnce(bool) + Send>) -> Result<()>;
        fn handle() -> *mut c_void;
        fn adopt(*mut c_void) -> ();
    }
}
