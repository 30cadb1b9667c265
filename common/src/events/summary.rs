//! Totals. Their size depends on the program's devices, kernels and directives, not on how long it runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::event::{DeviceId, Direction, Event, Listing, Mapping, MemoryKind, Undeferred, Work};
use super::names;
use super::origin::Origin;
use super::repeats::{Range, Repeats};
use super::source::{self, Place};
use crate::abi::launch::Shape;
use crate::driver::Lanes;

#[derive(Default)]
pub struct Summary {
    pub devices: BTreeMap<DeviceId, Device>,
    pub unavailable: Vec<Unavailable>,
    /// Each device's kernels, by symbol.
    pub kernels: BTreeMap<DeviceId, BTreeMap<String, Kernel>>,
    pub transfers: BTreeMap<(DeviceId, Direction), Transfers>,
    pub constructs: BTreeMap<(DeviceId, ByConstruct), Transfers>,
    pub memory: BTreeMap<(DeviceId, MemoryKind), Memory>,
    pub repeats: Repeats,
    /// For the kernels that have been loaded, until their first launch.
    examined: BTreeMap<(DeviceId, String), Lanes>,
}

// The names of the fields below are those of the JSON report.

#[derive(Serialize)]
pub struct Device {
    pub vendor: String,
    pub index: u32,
    pub name: String,
    pub isa: String,
    /// Whether libgomp opened it.
    pub used: bool,
    pub mapping: Mapping,
    pub reason: String,
    pub open_ns: u64,
    pub images: u64,
    pub load_ns: u64,
    #[serde(skip)]
    pub better_mode: String,
}

#[derive(Serialize)]
pub struct Unavailable {
    pub vendor: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Kernel {
    pub function: String,
    pub region: Option<u32>,
    pub symbol: String,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    /// Such as ` at solver.c:40`, or empty.
    #[serde(skip)]
    at: String,
    pub launches: u64,
    pub failed: bool,
    pub total_ns: u64,
    pub max_ns: u64,
    /// For OpenACC, these are the gangs.
    pub teams: Bounds,
    /// For OpenACC, these are the workers.
    pub threads: Bounds,
    /// Only OpenACC has one.
    pub vector_length: Option<u32>,
    pub on_chip_bytes: Bounds,
    /// The launches with `nowait` that ran at once, and the last one's reason.
    pub undeferred_launches: u64,
    pub undeferred_reason: Option<Undeferred>,
    /// Only OpenMP kernels on NVIDIA have one.
    pub fast_kernel: Option<Lanes>,
}

/// What tells one row of the transfers by construct from another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ByConstruct {
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    /// Such as `target update at solver.c:40`.
    pub construct: Option<&'static str>,
    pub direction: Direction,
    pub variable: Option<&'static str>,
}

impl ByConstruct {
    pub fn new(direction: Direction, origin: Origin) -> Self {
        let place = origin.directive().and_then(|directive| directive.place);
        Self {
            file: place.map(|place| place.file.as_str()),
            line: place.map(|place| place.line),
            construct: origin.directive().map(|directive| directive.title.as_str()),
            direction,
            variable: origin.variable(),
        }
    }
}

/// The least and the most over all launches.
#[derive(Clone, Copy, Serialize)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

#[derive(Default, Serialize)]
pub struct Transfers {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

#[derive(Default, Serialize)]
pub struct Memory {
    pub allocations: u64,
    pub peak_bytes: u64,
    pub live_bytes: u64,
}

impl Summary {
    pub fn add(&mut self, event: &Event) {
        match *event {
            Event::NoDevices { vendor, reason } => {
                self.unavailable.push(Unavailable { vendor: vendor.to_string(), reason: reason.to_string() })
            }
            Event::Listed { device, listing } => {
                let device = self.devices.entry(device).or_insert_with(|| Device::new(device.index, listing));
                (device.mapping, device.reason) = (listing.mapping, listing.reason.to_string());
                device.better_mode = listing.better_mode.to_string();
            }
            Event::Worked { device, start, end, work, origin, .. } => {
                self.add_work(device, end - start, work, origin)
            }
            Event::Examined { device, symbol, rewrite, reason, are_idle } => {
                let lanes = Lanes { rewrite, reason: reason.to_string(), are_idle };
                self.examined.insert((device, symbol.to_string()), lanes);
            }
            Event::Undeferred { device, symbol, reason } => {
                if let Some(kernel) = self.kernels.get_mut(&device).and_then(|it| it.get_mut(&*symbol)) {
                    kernel.undeferred_launches += 1;
                    kernel.undeferred_reason = Some(reason);
                }
            }
            Event::Allocated { device, kind, bytes } => {
                let memory = self.memory.entry((device, kind)).or_default();
                memory.allocations += 1;
                memory.live_bytes += bytes;
                memory.peak_bytes = memory.peak_bytes.max(memory.live_bytes);
            }
            Event::Freed { device, kind, bytes } => {
                if let Some(memory) = self.memory.get_mut(&(device, kind)) {
                    memory.live_bytes = memory.live_bytes.saturating_sub(bytes);
                }
            }
            _ => {}
        }
    }

    fn add_work(&mut self, id: DeviceId, nanos: u64, work: Work, origin: Origin) {
        let Some(device) = self.devices.get_mut(&id) else { return };
        match work {
            Work::Open => (device.used, device.open_ns) = (true, device.open_ns + nanos),
            Work::Load { .. } => {
                (device.images, device.load_ns) = (device.images + 1, device.load_ns + nanos)
            }
            Work::Kernel { symbol, place, shape, on_chip_bytes, failed } => {
                let kernels = self.kernels.entry(id).or_default();
                match kernels.get_mut(&*symbol) {
                    Some(kernel) => kernel,
                    None => {
                        let lanes = self.examined.remove(&(id, symbol.to_string()));
                        kernels.entry(symbol.to_string()).or_insert(Kernel::new(&symbol, place, lanes))
                    }
                }
                .add_launch(nanos, shape, on_chip_bytes, failed);
            }
            Work::Transfer { copy, digest } => {
                let row = ByConstruct::new(copy.direction, origin);
                let totals = [
                    self.transfers.entry((id, copy.direction)).or_default(),
                    self.constructs.entry((id, row)).or_default(),
                ];
                for transfers in totals {
                    transfers.count += 1;
                    transfers.bytes += copy.bytes;
                    transfers.total_ns += nanos;
                }
                if let Some(host) = copy.host().filter(|_| digest != 0) {
                    self.repeats.add(Range { device: id, host: host.0, bytes: copy.bytes }, row, digest);
                }
            }
        }
    }

    /// As `gompx devices` has it.
    pub fn label(&self, id: DeviceId) -> String {
        self.devices.get(&id).map_or("host".into(), |device| format!("{} {}", device.vendor, device.index))
    }

    pub fn kernels_on(&self, id: DeviceId) -> impl Iterator<Item = &Kernel> {
        self.kernels.get(&id).into_iter().flat_map(BTreeMap::values)
    }
}

impl Device {
    fn new(index: u32, listing: Listing) -> Self {
        Self {
            vendor: listing.vendor.to_string(),
            index,
            name: listing.name.to_string(),
            isa: listing.isa.to_string(),
            used: false,
            mapping: Mapping::Skipped,
            reason: String::new(),
            open_ns: 0,
            images: 0,
            load_ns: 0,
            better_mode: String::new(),
        }
    }
}

impl Kernel {
    fn new(symbol: &str, place: Option<&Place>, fast_kernel: Option<Lanes>) -> Self {
        let none = Bounds { min: u32::MAX, max: 0 };
        Self {
            function: names::source_function(symbol),
            region: names::region_number(symbol),
            symbol: symbol.into(),
            file: place.map(|place| place.file.as_str()),
            line: place.map(|place| place.line),
            at: source::at(place),
            launches: 0,
            failed: false,
            total_ns: 0,
            max_ns: 0,
            teams: none,
            threads: none,
            vector_length: None,
            on_chip_bytes: none,
            undeferred_launches: 0,
            undeferred_reason: None,
            fast_kernel,
        }
    }

    fn add_launch(&mut self, nanos: u64, shape: Shape, on_chip_bytes: u32, failed: bool) {
        self.launches += 1;
        self.failed |= failed;
        self.total_ns += nanos;
        self.max_ns = self.max_ns.max(nanos);
        self.teams.include(shape.geometry().teams);
        self.threads.include(shape.geometry().threads);
        self.on_chip_bytes.include(on_chip_bytes);
        if let Shape::OpenAcc(dimensions) = shape {
            self.vector_length = Some(dimensions.vector);
        }
    }

    pub fn title(&self) -> String {
        self.name() + &self.at
    }

    pub fn name(&self) -> String {
        self.region.map_or_else(|| self.function.clone(), |region| format!("{} #{region}", self.function))
    }
}

impl Bounds {
    fn include(&mut self, value: u32) {
        *self = Self { min: self.min.min(value), max: self.max.max(value) };
    }
}
