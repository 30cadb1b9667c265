//! Matches a kernel with the construct that asked for it, which may have returned long before.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use gompx_sim_core::check::Gpu;
use gompx_sim_core::process::lock;
use gompx_source::Frame;

use crate::findings::{Construct, Note};
use crate::memory::{self, Arrival, Description, Label};
use crate::queues::Work;

/// The upper half of a ticket. No address has it, and a program's number is unlikely to.
const MARK: usize = 0xc4ec_4ed0 << 32;

static WAITING: Mutex<Waiting> =
    Mutex::new(Waiting { regions: BTreeMap::new(), last_ticket: 0, longest_table: 0 });

struct Waiting {
    regions: BTreeMap<usize, (Region, Vec<NewData>)>,
    last_ticket: u32,
    longest_table: usize,
}

pub struct Region {
    pub construct: Construct,
    pub is_openacc: bool,
    /// The construct's, if it does not return before the kernel has ended.
    pub frame: Option<Frame>,
    pub work: Work,
    /// The pointers that it uses and that lead to no mapped data.
    pub unmapped: Vec<Label>,
    /// The host's data that it uses in place.
    pub shared: Vec<(Range<u64>, Label)>,
}

/// An item that the region maps. Only its table says where.
pub struct NewData {
    pub slot: usize,
    pub description: Description,
    /// False for one that was present at the construct, of which it is not known how it is copied.
    pub is_expected: bool,
    pub is_downloaded: bool,
}

impl Region {
    pub fn note(&self) -> Note {
        self.construct.note(format!("the kernel is that of this {}", self.construct))
    }
}

/// Returns the ticket, which goes after the region's `entries`.
pub fn expect(region: Region, entries: usize, new_data: Vec<NewData>) -> usize {
    let mut waiting = lock(&WAITING);
    waiting.last_ticket = waiting.last_ticket.wrapping_add(1);
    waiting.longest_table = waiting.longest_table.max(entries + 1);
    let ticket = MARK | waiting.last_ticket as usize;
    waiting.regions.insert(ticket, (region, new_data));
    ticket
}

/// For a region that has ended without a kernel on a software GPU.
pub fn forget(ticket: usize) {
    let region = lock(&WAITING).regions.remove(&ticket);
    drop(region);
}

pub fn launched(table: u64, gpu: &mut dyn Gpu) -> Option<Region> {
    let mut slot = |index: usize| gpu.load(table + 8 * index as u64, 8);
    let (region, new_data) = {
        let mut waiting = lock(&WAITING);
        let mut words = (0..waiting.longest_table).map_while(&mut slot);
        words.find_map(|word| waiting.regions.remove(&(word as usize)))?
    };
    for NewData { slot: index, description, is_expected, is_downloaded } in new_data {
        // A deferred region may find that another construct has mapped it meanwhile.
        let start = slot(index).filter(|&start| memory::data_at(start).is_none());
        let arrival = if is_expected { Arrival::Mapped } else { Arrival::Initialised };
        if let Some(data) = start.and_then(|start| memory::add(start, arrival, description)) {
            let mut history = data.history();
            (history.unmapped_by, history.is_due_back) =
                (Some(region.construct), is_downloaded || !is_expected);
            history.last_transfer = history.last_transfer.or(is_downloaded.then_some(region.construct));
        }
    }
    Some(region)
}
