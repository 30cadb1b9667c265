//! Races between pieces of asynchronous work, and work that nothing waits for.
//!
//! The order is the one that the program has asked for with `async`, `wait` and `taskwait`. All of the host's
//! threads count as one, which can only hide a race.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use gompx_check_door::{Order, Queue};
use gompx_sim_core::process::lock;
use rangemap::RangeSet;

use crate::findings::{Construct, Finding, Kind, Location, Severity};
use crate::memory::{Data, Label};

/// How much finished work is kept for comparing with what comes later.
const REMEMBERED: usize = 256;

static QUEUES: Mutex<Queues> = Mutex::new(Queues {
    now: 0,
    host: BTreeMap::new(),
    queues: BTreeMap::new(),
    running: 0,
    finished: VecDeque::new(),
});

/// For each queue, the time up to which its work is known to be done.
type Clock = BTreeMap<Queue, u64>;

struct Queues {
    now: u64,
    host: Clock,
    /// What each queue's next work comes after, and its latest work.
    queues: BTreeMap<Queue, (Clock, Option<Construct>)>,
    running: usize,
    finished: VecDeque<(Issued, Footprint)>,
}

#[derive(Clone)]
struct Issued {
    by: Construct,
    queue: Option<Queue>,
    time: u64,
    after: Clock,
}

impl Issued {
    fn is_before(&self, other: &Self) -> bool {
        match self.queue {
            None => self.time < other.time || other.queue.is_none(),
            Some(queue) => other.after.get(&queue).is_some_and(|&done| self.time <= done),
        }
    }

    fn describe(&self) -> String {
        match self.queue {
            Some(Queue::OpenAcc { number: number @ 0.., .. }) => format!("{} on queue {number}", self.by),
            Some(Queue::OpenAcc { .. }) => format!("{} on the default queue", self.by),
            Some(_) => format!("{} with 'nowait'", self.by),
            None => self.by.to_string(),
        }
    }
}

/// Work that has been asked for. It is empty if it can race with nothing.
pub struct Work(Option<Issued>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    Download,
    Write,
    Upload,
}

impl Use {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Download => "copies back",
            Self::Write => "writes",
            Self::Upload => "uploads",
        }
    }
}

/// The device's bytes that some work uses, by the start of the data that they are in.
#[derive(Default)]
pub struct Footprint(BTreeMap<(u64, Use), Touched>);

struct Touched {
    label: Label,
    bytes: RangeSet<u64>,
}

impl Footprint {
    pub fn add(&mut self, data: &Arc<Data>, bytes: Range<u64>, usage: Use) {
        let new = || Touched { label: data.label.clone(), bytes: RangeSet::new() };
        if !bytes.is_empty() {
            self.0.entry((data.range.start, usage)).or_insert_with(new).bytes.insert(bytes);
        }
    }

    /// An element that both use and one changes, and what each does with it.
    fn conflict(&self, other: &Self) -> Option<(&Label, i64, Use, Use)> {
        self.0.iter().find_map(|(&(start, usage), own)| {
            let mut others = other.0.range((start, Use::Read)..=(start, Use::Upload));
            others.find_map(|(&(_, other_usage), other)| {
                let both = (usage.max(other_usage) >= Use::Write)
                    .then(|| own.bytes.intersection(&other.bytes).next())??;
                Some((&own.label, (both.start - start).cast_signed(), usage, other_usage))
            })
        })
    }
}

/// Enters a call's waits, and its work.
pub fn issue(by: Construct, is_openacc: bool, order: &Order, has_work: bool) -> Work {
    let Queues { now, host, queues, running, finished } = &mut *lock(&QUEUES);
    *now += 1;
    let mut after = host.clone();
    for (queue, (clock, _)) in queues.iter() {
        let is_of_this_kind = matches!(queue, Queue::OpenAcc { .. }) == is_openacc;
        // Each `nowait` construct is apart from the others.
        let is_own = Some(*queue) == order.queue && *queue != Queue::Nowait;
        if is_own || order.waits_for.contains(queue) || order.waits_for_all && is_of_this_kind {
            clock.iter().for_each(|(&queue, &done)| {
                _ = after.insert(queue, done.max(after.get(&queue).copied().unwrap_or(0)))
            });
        }
    }
    match order.queue {
        Some(Queue::Unknown) => return Work(None),
        Some(queue) => {
            let (clock, latest) = queues.entry(queue).or_default();
            clock.extend(&after);
            if has_work {
                clock.insert(queue, *now);
                *latest = Some(by);
            }
        }
        None => {
            host.clone_from(&after);
            queues.retain(|_, (clock, _)| clock.iter().any(|(queue, time)| host.get(queue) < Some(time)));
        }
    }
    if queues.is_empty() && *running == 0 {
        finished.clear();
        host.clear();
        return Work(None);
    }
    *running += 1;
    Work(Some(Issued { by, queue: order.queue, time: *now, after }))
}

impl Work {
    pub fn can_race(&self) -> bool {
        self.0.is_some()
    }

    pub fn finish(self, footprint: Footprint) {
        let Some(own) = self.0.clone().filter(|_| !footprint.0.is_empty()) else { return };
        let mut queues = lock(&QUEUES);
        let concurrent =
            queues.finished.iter().filter(|(other, _)| !own.is_before(other) && !other.is_before(&own));
        let races = Vec::from_iter(
            concurrent
                .filter_map(|(other, its)| {
                    let (label, offset, usage, other_usage) = footprint.conflict(its)?;
                    Some((label.clone(), offset, [(own.clone(), usage), (other.clone(), other_usage)]))
                })
                .take(1),
        );
        if queues.finished.len() == REMEMBERED {
            queues.finished.pop_front();
        }
        queues.finished.push_back((own, footprint));
        drop(queues);
        races.into_iter().for_each(|(label, offset, pair)| report_race(&label, offset, pair));
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        lock(&QUEUES).running -= usize::from(self.0.is_some());
    }
}

fn report_race(label: &Label, offset: i64, mut pair: [(Issued, Use); 2]) {
    pair.sort_by_key(|(work, _)| work.time);
    let [(first, first_use), (second, second_use)] = pair;
    let message = format!(
        "{} {} {} without waiting for earlier work that {} it",
        second.describe(),
        second_use.verb(),
        label.element(offset),
        first_use.verb()
    );
    // GCC's own plugins happen to keep the other cases in order on NVIDIA, and programs have come to rely on it.
    let are_two_queues = [&first, &second].iter().all(|it| matches!(it.queue, Some(Queue::OpenAcc { .. })));
    let severity = if are_two_queues { Severity::Error } else { Severity::Warning };
    let cure = match first.queue {
        Some(Queue::Nowait) if first.by.location().is_in_fortran() => {
            "add a 'taskwait' between them, or 'depend' to both; gfortran ignores it on a combined construct, so use a plain 'target'"
        }
        Some(Queue::Nowait) => "add 'depend' clauses to both, or a 'taskwait' between them",
        _ => "add a 'wait' for the earlier queue, or put both on one queue",
    };
    Finding::new(severity, Kind::QueueRace, second.by.location(), message)
        .about(label)
        .notes([first.by.note(format!("the earlier work is this {}", first.describe()))])
        .report(cure);
}

pub fn report_unfinished() {
    let unfinished = {
        let Queues { host, queues, .. } = &*lock(&QUEUES);
        let is_unfinished = |queue, clock: &Clock| host.get(queue) < clock.get(queue);
        let left = queues.iter().filter(|(queue, (clock, _))| is_unfinished(queue, clock));
        Vec::from_iter(left.filter_map(|(&queue, &(_, by))| {
            Some(Issued { by: by?, queue: Some(queue), time: 0, after: Clock::new() })
        }))
    };
    for work in unfinished {
        let location: Location = work.by.location();
        let cure = if work.queue == Some(Queue::Nowait) { "a 'taskwait'" } else { "an 'acc wait'" };
        Finding::warning(
            Kind::UnfinishedWork,
            location,
            format!("the program ends without waiting for this {}", work.describe()),
        )
        .report(&format!("add {cure} before the results are used"));
    }
}
