//! One device's mappings, by host address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Mapping, Origin, References};

#[derive(Default)]
pub struct Table {
    /// By their starts. They do not overlap.
    records: BTreeMap<usize, Record>,
    /// By the id of the first mapping that uses each. OpenMP gives the members of a struct one count.
    counts: BTreeMap<u64, Count>,
    next_id: u64,
}

struct Record {
    id: u64,
    end: usize,
    on_device: Option<usize>,
    count: u64,
    origin: Option<Arc<Origin>>,
}

#[derive(Default)]
pub struct Count {
    /// `None` is infinite.
    pub references: Option<usize>,
    /// How many of them OpenACC's `exit data` may release.
    pub dynamic: usize,
    /// The starts of the mappings that share it.
    members: Vec<usize>,
}

impl Table {
    /// The mappings from now on have this id or a higher one.
    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    /// The first mapping that has a byte of `range`, which is not empty.
    pub fn overlapping(&self, range: &Range<usize>) -> Option<Mapping> {
        let before = self.records.range(..=range.start).next_back().filter(|(_, it)| range.start < it.end);
        let (&start, record) = before.or_else(|| self.records.range(range.clone()).next())?;
        Some(Mapping {
            id: record.id,
            host: start..record.end,
            on_device: record.on_device,
            references: self.counts[&record.count]
                .references
                .map_or(References::Infinite, References::Counted),
            origin: record.origin.clone(),
        })
    }

    /// Adds a mapping of a range that is free, with no references yet or with the count of its `sibling`.
    pub fn insert(
        &mut self,
        host: Range<usize>,
        origin: Option<Arc<Origin>>,
        sibling: Option<&Mapping>,
    ) -> Mapping {
        let id = self.next_id;
        self.next_id += 1;
        let count = sibling.and_then(|it| self.record(it)).map_or(id, |record| record.count);
        let fresh = || Count { references: Some(0), ..Count::default() };
        self.counts.entry(count).or_insert_with(fresh).members.push(host.start);
        self.records.insert(host.start, Record { id, end: host.end, on_device: None, count, origin });
        self.overlapping(&host).expect("it has just been added")
    }

    /// The mapping's count, and a number that tells it from the others.
    pub fn count(&mut self, mapping: &Mapping) -> Option<(u64, &mut Count)> {
        let id = self.record(mapping)?.count;
        Some((id, self.counts.get_mut(&id)?))
    }

    pub fn set_device_address(&mut self, mapping: &mut Mapping, address: usize) {
        mapping.on_device = Some(address);
        if let Some(record) = self.records.get_mut(&mapping.host.start).filter(|it| it.id == mapping.id) {
            record.on_device = Some(address);
        }
    }

    /// Removes it with those that share its count.
    pub fn remove(&mut self, mapping: &Mapping) {
        let count = self.record(mapping).map(|record| record.count).and_then(|id| self.counts.remove(&id));
        count.iter().flat_map(|count| &count.members).for_each(|start| _ = self.records.remove(start));
    }

    fn record(&self, mapping: &Mapping) -> Option<&Record> {
        self.records.get(&mapping.host.start).filter(|record| record.id == mapping.id)
    }
}
