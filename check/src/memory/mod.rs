//! Device memory: the driver's blocks, and the program's data in them.

mod data;
mod states;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use gompx_sim_core::process::lock;
use rangemap::RangeMap;

pub use self::data::{Data, Description, Label, Remains, Writer};
pub use self::states::{State, States};

const FREES_REMEMBERED: usize = 1024;

static MEMORY: Mutex<Memory> =
    Mutex::new(Memory { blocks: BTreeMap::new(), data: RangeMap::new(), recently_freed: VecDeque::new() });

struct Memory {
    blocks: BTreeMap<u64, Arc<Block>>,
    data: RangeMap<u64, Arc<Data>>,
    recently_freed: VecDeque<Remains>,
}

pub struct Block {
    range: Range<u64>,
    states: OnceLock<States>,
    /// libgomp made it for a construct. What is neither data nor was uploaded is then a gap between items.
    has_gaps: AtomicBool,
    /// A kernel has been at it without its bytes' states being kept.
    has_unseen_writes: AtomicBool,
}

impl Block {
    #[inline(always)]
    pub fn states(&self) -> &States {
        self.states.get_or_init(|| States::new(&self.range))
    }
}

/// What some device addresses are.
#[derive(Clone)]
pub enum Area {
    Data(Arc<Data>),
    /// Without a block, all of it is known to be a gap.
    BetweenData(Option<Arc<Block>>),
    /// Stacks, the device libraries' memory, and all that the host shares.
    Other,
}

/// How data came to be on the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Mapped,
    /// The program has allocated it, and may associate host data with it.
    Allocated,
    /// It came with the program's code, or before the checker could tell.
    Initialised,
}

impl Memory {
    fn block_at(&self, address: u64) -> Option<&Arc<Block>> {
        self.blocks.range(..=address).next_back().map(|(_, it)| it).filter(|it| it.range.contains(&address))
    }
}

pub fn allocated(range: Range<u64>) {
    let block =
        Block { range, states: OnceLock::new(), has_gaps: false.into(), has_unseen_writes: false.into() };
    lock(&MEMORY).blocks.insert(block.range.start, block.into());
}

pub fn freed(start: u64) {
    let mut memory = lock(&MEMORY);
    let Some(block) = memory.blocks.remove(&start).filter(|it| !it.range.is_empty()) else { return };
    let gone = Vec::from_iter(memory.data.overlapping(&block.range).map(|(_, data)| data.clone()));
    memory.data.remove(block.range.clone());
    memory.recently_freed.extend(gone.iter().map(|data| data.remains()));
    let excess = memory.recently_freed.len().saturating_sub(FREES_REMEMBERED);
    memory.recently_freed.drain(..excess);
    drop(memory);
    gone.iter().for_each(|data| data.report_if_lost());
}

/// Starts to follow the data at `start`. Only device memory of a software GPU can be followed.
pub fn add(start: u64, arrival: Arrival, description: Description) -> Option<Arc<Data>> {
    let block = lock(&MEMORY).block_at(start)?.clone();
    let range = start..block.range.end.min(start.saturating_add(description.size));
    if range.is_empty() {
        return None;
    }
    if arrival == Arrival::Initialised || block.has_unseen_writes.load(Relaxed) {
        block.states().fill(range.clone(), State::Transferred);
    } else if arrival == Arrival::Mapped {
        block.has_gaps.store(true, Relaxed);
    }
    let data = Arc::new(Data::new(range.clone(), block, description));
    lock(&MEMORY).data.insert(range, data.clone());
    Some(data)
}

pub fn data_at(address: u64) -> Option<Arc<Data>> {
    lock(&MEMORY).data.get(&address).cloned()
}

/// `None` unless it is device memory. A fault may come while the lock is held, and is then not one of these.
pub fn device_data_at(address: u64) -> Option<Option<Arc<Data>>> {
    let memory = (0..1000).find_map(|_| MEMORY.try_lock().inspect_err(|_| std::thread::yield_now()).ok())?;
    memory.block_at(address).map(|_| memory.data.get(&address).cloned())
}

/// The data in the block at `within` that is nearest to an address outside it.
pub fn nearest(within: u64, address: u64) -> Option<Arc<Data>> {
    let memory = lock(&MEMORY);
    let distance = |it: &Range<u64>| address.saturating_sub(it.end - 1).max(it.start.saturating_sub(address));
    let all = memory.data.overlapping(&memory.block_at(within)?.range);
    all.min_by_key(|(range, _)| distance(range)).map(|(_, data)| data.clone())
}

pub fn remains_at(address: u64) -> Option<Remains> {
    lock(&MEMORY).recently_freed.iter().rfind(|it| it.range.contains(&address)).cloned()
}

/// What a kernel finds at `address`, and how much of `page` is the same.
pub fn area_at(address: u64, page: Range<u64>) -> (Range<u64>, Area) {
    let memory = lock(&MEMORY);
    if let Some((range, data)) = memory.data.get_key_value(&address) {
        return (overlap(range, &page), Area::Data(data.clone()));
    }
    // Blocks are pages apart, so an address outside one has none in its page, or is about to fault.
    let Some(block) = memory.block_at(address) else { return (page, Area::Other) };
    let inside = overlap(&block.range, &page);
    let gap = memory.data.gaps(&inside).find(|gap| gap.contains(&address)).unwrap_or(inside);
    if block.has_gaps.load(Relaxed) {
        // libgomp uploads a structure's members in one piece with what is between them.
        let before = memory.data.overlapping(block.range.start..address + 1).next_back();
        let is_between_members = before.is_some_and(|(_, data)| gap.end <= data.range.end + data.gap_after);
        return (gap, Area::BetweenData((!is_between_members).then(|| block.clone())));
    }
    block.has_unseen_writes.store(true, Relaxed);
    (gap, Area::Other)
}

/// The driver copies or fills.
pub fn transferred(to: Option<u64>, from: Option<u64>, len: u64) {
    let find = |start: Option<u64>| {
        let memory = lock(&MEMORY);
        let block = memory.block_at(start.filter(|_| len > 0)?)?.clone();
        let range = start?..block.range.end.min(start?.saturating_add(len));
        let data = memory.data.overlapping(&range).map(|(part, data)| (overlap(part, &range), data.clone()));
        let data = Vec::from_iter(data);
        Some((block, range, data))
    };
    let (to, from) = (find(to), find(from));
    for (part, data) in from.iter().flat_map(|(.., data)| data) {
        data.read_by_driver(part.clone(), to.is_none());
    }
    if let Some((block, range, data)) = to {
        data.iter().for_each(|(part, data)| data.overwritten(part.clone()));
        block.states().fill(range, if from.is_some() { State::Written } else { State::Transferred });
    }
}

/// At exit, for what is still mapped.
pub fn report_lost_results() {
    let all = Vec::from_iter(lock(&MEMORY).data.iter().map(|(_, data)| data.clone()));
    all.iter().for_each(|data| data.report_if_lost());
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}
