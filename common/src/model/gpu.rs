//! A GPU that keeps the promises of [`Gpu`] and no more: work runs as late as they allow, or at a
//! random earlier call. Memory holds one word at an address, and a kernel adds one to its `vars`.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use shuttle::rand::{Rng, thread_rng};

use crate::abi::image::{Image, PtxCode};
use crate::abi::launch::{Dimensions, Geometry, Request, Shape};
use crate::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::base::error::{Error, Result};
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::driver::interop::{Interop, Runtime};
use crate::driver::rectangle::Rectangle;
use crate::driver::stream::{Mark, Stream};
use crate::driver::{
    Addresses, Advice, Allocator, Completion, Copier, Foreign, Gpu, Interfaces, Launch, Launcher, Loaded,
    Loader, Named, Names, ServeOnHost,
};

const DEFAULT_STREAM: usize = 0;
const STACK_BYTES: u64 = 1 << 20;

macro_rules! unused {
    ($($(#[$unsafe:ident])? fn $name:ident($($type:ty),*) -> $result:ty;)*) => {$(
        $($unsafe)? fn $name(&self, $(_: $type),*) -> $result {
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

/// A stream, and how much work it has been given.
#[derive(Clone, Copy)]
struct Point(usize, usize);

#[derive(Default)]
struct StreamState {
    pending: VecDeque<Work>,
    done: usize,
}

#[derive(Default)]
pub struct Card {
    capacity: u64,
    next: u64,
    held: BTreeMap<DeviceAddr, u64>,
    words: BTreeMap<DeviceAddr, u64>,
    streams: Vec<StreamState>,
    marks: Vec<Option<Point>>,
}

impl Card {
    pub fn new(capacity: u64) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            capacity,
            next: 1 << 20,
            streams: vec![StreamState::default()],
            ..Self::default()
        }))
    }

    /// As cuBLAS might on a stream of its own: only a wait for the whole device covers it.
    pub fn read_for_another_library(&mut self, address: DeviceAddr, expected: u64) {
        let stream = self.add_stream();
        self.push(stream, Work::Read(address, expected));
    }

    pub fn has_nothing_left(&self) -> bool {
        let is_idle = self.streams.iter().all(|stream| stream.pending.is_empty());
        is_idle && self.held.is_empty() && self.marks.iter().all(Option::is_none)
    }

    fn add_stream(&mut self) -> usize {
        self.streams.push(StreamState::default());
        self.streams.len() - 1
    }

    fn end_of(&self, stream: usize) -> Point {
        Point(stream, self.streams[stream].done + self.streams[stream].pending.len())
    }

    fn push(&mut self, stream: usize, work: Work) -> Point {
        if let Work::Kernel(new) = &work {
            let shares = |other: &Work| matches!(other, Work::Kernel(old) if old.scratch == new.scratch);
            let is_shared = self.streams.iter().flat_map(|stream| &stream.pending).any(shares);
            assert!(new.scratch == DeviceAddr::NULL || !is_shared, "two kernels have the same stacks");
        }
        self.streams[stream].pending.push_back(work);
        self.end_of(stream)
    }

    fn push_after_copies(&mut self, stream: usize, work: Work) -> Point {
        self.push(stream, Work::Follow(self.end_of(DEFAULT_STREAM)));
        self.push(stream, work)
    }

    fn reach(&mut self, Point(stream, count): Point) {
        while self.streams[stream].done < count {
            let work = self.streams[stream].pending.pop_front().expect("no stream waits for itself");
            self.streams[stream].done += 1;
            self.execute(work);
        }
    }

    fn finish(&mut self, stream: usize) {
        self.reach(self.end_of(stream));
    }

    fn finish_all(&mut self) {
        (0..self.streams.len()).for_each(|stream| self.finish(stream));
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
    let stream = thread_rng().gen_range(0..32 * card.streams.len());
    if card.streams.get(stream).is_some_and(|stream| !stream.pending.is_empty()) {
        let next = Point(stream, card.streams[stream].done + 1);
        card.reach(next);
    }
    card
}

impl<const STREAMS: bool> Allocator for &Model<STREAMS> {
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
            card.finish(DEFAULT_STREAM)
        }
        Ok(())
    }
}

impl<const STREAMS: bool> Gpu for Model<STREAMS> {
    type Entered<'a> = &'a Self;
    type Code<'a> = PtxCode<'a>;
    type Module = ();
    type Kernel = ();

    const LOOPS_OVER_TEAMS: bool = true;
    const INDIRECT_TABLE: &'static CStr = c"";
    const REVERSE_TABLE: &'static CStr = c"";
    const WAITS_FOR_ALL_KERNELS: bool = STREAMS;
    const ARGUMENTS_ON_HOST: bool = false;

    fn enter(&self) -> Result<&Self> {
        Ok(self)
    }

    fn stays_selected(_: &&Self) -> bool {
        true
    }

    unsafe fn reenter(&self) -> &Self {
        self
    }

    fn close(self) -> Result<()> {
        Ok(())
    }

    fn geometry(&self, _: &(), _: Request) -> Geometry {
        Geometry::SINGLE
    }

    fn largest_geometry(&self) -> Geometry {
        Geometry::SINGLE
    }

    fn scratch_bytes(&self, _: &(), shape: Shape) -> u64 {
        if STREAMS && matches!(shape, Shape::OpenAcc(_)) { 0 } else { STACK_BYTES }
    }
}

impl<const STREAMS: bool> Addresses for &Model<STREAMS> {
    fn foreign_allocation(&self, _: DeviceAddr) -> Result<Foreign> {
        Ok(Foreign::Invalid)
    }

    /// The scenarios' words stand for pinned memory, which a queue copies in its order.
    fn is_pageable(&self, _: DeviceAddr) -> Result<bool> {
        Ok(false)
    }

    unused! {
        fn reaches_foreign(DeviceAddr, u64) -> Result<bool>;
        fn advise(Span, Advice) -> Result<bool>;
    }
}

impl<const STREAMS: bool> Copier for &Model<STREAMS> {
    unsafe fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        // SAFETY: the source has been read on return.
        unsafe { self.upload_later(to, from, 0) }.and_then(|()| self.finish_copies())
    }

    unsafe fn upload_later(&self, to: DeviceAddr, from: HostSource, _: usize) -> Result<()> {
        call(&self.card).push(DEFAULT_STREAM, Work::Upload(to, from.as_ptr() as usize));
        Ok(())
    }

    fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        call(&self.card).push(DEFAULT_STREAM, Work::Download(to.as_ptr() as usize, from));
        self.finish_copies()
    }

    fn finish_copies(&self) -> Result<()> {
        call(&self.card).finish(DEFAULT_STREAM);
        Ok(())
    }

    /// Not a point at which threads switch, since it runs inside one of the standard library's locks.
    fn allocate_pinned(&self, len: u64) -> Result<DeviceAddr> {
        let start = crate::base::pages::map(len)?;
        self.pinned.set(Span { start, len }).expect("only the ring is pinned");
        Ok(start)
    }

    unsafe fn free_pinned(&self, _: DeviceAddr) -> Result<()> {
        assert!(call(&self.card).streams[DEFAULT_STREAM].pending.is_empty(), "an upload may still read it");
        // SAFETY: the pages are from `allocate_pinned`, and no work is left that reads them.
        unsafe { crate::base::pages::unmap(*self.pinned.get().expect("it was allocated")) };
        Ok(())
    }

    unused! {
        #[unsafe] fn copy(DeviceAddr, DeviceAddr, u64) -> Result<()>;
        #[unsafe] fn fill(DeviceAddr, u8, u64) -> Result<()>;
        #[unsafe] fn copy_rectangle(&Rectangle) -> Result<bool>;
    }
}

impl<const STREAMS: bool> Loader<Model<STREAMS>> for &Model<STREAMS> {
    fn load(&self, _: &Image<PtxCode>) -> Result<Loaded<Model<STREAMS>>> {
        let kernels = vec![Some(Named::new(c"increment", ()))];
        Ok(Loaded { module: (), kernels, variables: Vec::new(), constructor: None, destructor: None })
    }

    fn variable(&self, _: &PtxCode, _: &(), _: &CStr) -> Result<Option<Span>> {
        Ok(None)
    }
}

impl<const STREAMS: bool> Launcher<Model<STREAMS>> for &Model<STREAMS> {
    /// The wait covers what was queued before the launch, and nothing that came later.
    unsafe fn run(&self, _: &(), launch: Launch, _: ServeOnHost) -> Result<Completion> {
        let mut card = call(&self.card);
        let waits_for_all = STREAMS && matches!(launch.shape, Shape::OpenMp(_));
        let mut ends =
            Vec::from_iter((0..card.streams.len()).filter(|_| waits_for_all).map(|it| card.end_of(it)));
        let stream = card.add_stream();
        ends.push(card.push_after_copies(stream, Work::Kernel(launch)));
        drop(card);
        let mut card = call(&self.card);
        ends.into_iter().for_each(|end| card.reach(end));
        Ok(Completion::Returned)
    }

    fn create_stream(&self) -> Result<Option<Box<dyn Stream<()>>>> {
        Ok(STREAMS.then(|| {
            Box::new(ModelStream { card: self.card.clone(), stream: call(&self.card).add_stream() }) as _
        }))
    }

    unused! {
        fn dimensions(&Named<()>, Dimensions, Dimensions) -> Result<Dimensions>;
        fn on_chip_bytes(&(), Shape) -> u32;
    }
}

impl<const STREAMS: bool> Interfaces for &Model<STREAMS> {
    unused! {
        fn openacc_names() -> Result<Names>;
        fn free_bytes() -> Result<Option<u64>>;
        fn open_interop(&[Runtime], bool) -> Result<Box<dyn Interop>>;
    }
}

struct ModelStream {
    card: Arc<Mutex<Card>>,
    stream: usize,
}

impl ModelStream {
    fn push(&self, work: Work) -> Result<()> {
        call(&self.card).push_after_copies(self.stream, work);
        Ok(())
    }
}

impl Stream<()> for ModelStream {
    fn stages_pageable_memory(&self) -> bool {
        false
    }

    unsafe fn upload(&self, to: DeviceAddr, from: HostSource) -> Result<()> {
        self.push(Work::Upload(to, from.as_ptr() as usize))
    }

    unsafe fn download(&self, to: HostTarget, from: DeviceAddr) -> Result<()> {
        self.push(Work::Download(to.as_ptr() as usize, from))
    }

    unsafe fn launch(&self, _: &(), launch: Launch) -> Result<()> {
        self.push(Work::Kernel(launch))
    }

    fn mark(&self) -> Result<Mark> {
        let mut card = call(&self.card);
        let end = card.end_of(self.stream);
        card.marks.push(Some(end));
        Ok(Mark(card.marks.len() - 1))
    }

    fn has_passed(&self, mark: Mark) -> Result<bool> {
        let card = call(&self.card);
        let Point(stream, count) = card.marks[mark.0].expect("the mark is live");
        Ok(card.streams[stream].done >= count)
    }

    fn follow(&self, mark: Mark) -> Result<()> {
        let point = call(&self.card).marks[mark.0].expect("the mark is live");
        self.push(Work::Follow(point))
    }

    fn release(&self, mark: Mark) {
        call(&self.card).marks[mark.0].take().expect("a mark is released once");
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(call(&self.card).streams[self.stream].pending.is_empty())
    }

    fn synchronize(&self) -> Result<()> {
        call(&self.card).finish(self.stream);
        Ok(())
    }

    unused! {
        #[unsafe] fn copy(DeviceAddr, DeviceAddr, u64) -> Result<()>;
        fn call_back(Box<dyn FnOnce(bool) + Send>) -> Result<()>;
        fn handle() -> *mut c_void;
        #[unsafe] fn adopt(*mut c_void) -> ();
    }
}
