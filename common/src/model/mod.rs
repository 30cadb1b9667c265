//! Model checks: the real pool, upload ring, queues and workers, under thread schedules that shuttle
//! chooses. Besides what is asserted here and in [`gpu`], a deadlock fails.
//!
//! The `model` feature puts shuttle's locks and threads in place of the standard library's.
//! `GOMPX_MODEL_ROUNDS` sets the number of schedules.

mod gpu;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::mpsc::channel;
use shuttle::{Config, FailurePersistence, Runner};

use self::gpu::{Card, Model};
use crate::abi::image::{Format, Image, ImageId, PtxCode, RawImage};
use crate::abi::launch::{Dimensions, Request};
use crate::abi::requires::Requires;
use crate::abi::vendor::Vendor;
use crate::base::address::{DeviceAddr, HostSource, HostTarget};
use crate::base::sync::{Mutex, lock};
use crate::device::{Device, KernelHandle, Queue, Slot, Target, Transfer};
use crate::driver::Completion;
use crate::memory::ring::SLOTS;
use crate::sharing::DeviceInfo;

const MIB: u64 = 1 << 20;

/// Random schedules find what needs many switches; PCT's, what needs one thread held up for long.
fn explore(scenario: fn()) {
    let rounds = std::env::var("GOMPX_MODEL_ROUNDS").map_or(60, |text| text.trim().parse().expect("a count"));
    let mut config = Config::new();
    (config.stack_size, config.failure_persistence) = (256 << 10, FailurePersistence::Print);
    Runner::new(RandomScheduler::new_from_seed(1, rounds / 2), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 4, rounds / 2), config).run(scenario);
}

struct Rig<const STREAMS: bool> {
    card: Arc<Mutex<Card>>,
    device: Arc<Device<Model<STREAMS>>>,
    /// libgomp's, which keeps others from taking the room that a full card has just made.
    device_lock: Mutex<()>,
    /// Of two images, so that kernels may overlap.
    kernels: [KernelHandle<Model<STREAMS>>; 2],
}

impl<const STREAMS: bool> Rig<STREAMS> {
    fn new(capacity: u64, pool_limit: u64) -> Self {
        let card = Card::new(capacity);
        let gpu = Model { card: card.clone(), pinned: OnceLock::new() };
        // Large copies are not modelled, and a coherent GPU has no pipeline for them.
        let info = DeviceInfo { coherent: true, ..DeviceInfo::default() };
        let slot = &*Box::leak(Box::new(Slot::new(Vendor::NVIDIA, 0, &info)));
        let device = Arc::new(Device::new(gpu, slot, pool_limit));
        slot.life.install(device.clone());
        let kernels = [1, 2].map(|id| {
            let code = PtxCode { modules: vec![], kernels: vec![], dimensions: vec![], variables: vec![] };
            let raw = RawImage {
                version: 0,
                id: ImageId(id),
                host_indirect: 0,
                host_functions: Default::default(),
            };
            let (format, requires) = (Format::Gcc14, Requires::empty());
            let table = device.load(&Image { raw, format, requires, code, host_indirect: &[] }, &[]).unwrap();
            // SAFETY: the image is loaded.
            unsafe { (*table.kernels[0]).clone() }
        });
        Self { card, device, device_lock: Mutex::default(), kernels }
    }

    fn on_threads(&self, count: u64, work: impl Fn(u64) + Sync) {
        let work = &work;
        shuttle::thread::scope(|scope| (0..count).for_each(|id| _ = scope.spawn(move || work(id))));
    }

    fn allocate(&self, len: u64) -> DeviceAddr {
        self.device.allocate(&&self.device.gpu, len).unwrap()
    }

    fn transfer(&self, transfer: Transfer, launch_follows: bool) {
        // SAFETY: the model's device memory is not the host's.
        unsafe { self.device.transfer(&&self.device.gpu, transfer, launch_follows) }.unwrap();
    }

    fn upload(&self, to: DeviceAddr, value: u64, launch_follows: bool) {
        self.transfer(Transfer::Upload { to, from: HostSource::of(&[value]) }, launch_follows);
    }

    fn download(&self, from: DeviceAddr) -> u64 {
        let mut word = [0];
        self.transfer(Transfer::Download { to: HostTarget::of(&mut word), from }, false);
        word[0]
    }

    fn run(&self, image: u64, vars: DeviceAddr) {
        // SAFETY: the model's kernels touch only its own memory.
        let completion =
            unsafe { self.device.run(&&self.device.gpu, &self.kernels[image as usize % 2], target(vars)) };
        assert_eq!(completion.unwrap(), Completion::Returned);
    }

    /// A region as libgomp runs it, with `uploads` words that count up from `first`.
    fn region(&self, image: u64, len: u64, first: u64, uploads: u64) {
        let block = self.allocate(len);
        (0..uploads).for_each(|index| self.upload(block.offset(8 * index), first + index, true));
        self.run(image, block);
        for index in 0..uploads {
            assert_eq!(self.download(block.offset(8 * index)), first + index + u64::from(index == 0));
        }
        if STREAMS {
            lock(&self.card).read_for_another_library(block, first + 1);
        }
        self.device.free(block).unwrap();
    }

    /// An OpenACC region, whose block is freed by a callback. It adds one to `word`.
    fn queue_region(&self, queue: &Queue<Model<STREAMS>>, len: u64, word: &'static AtomicU64) {
        let mapping = lock(&self.device_lock);
        let (device, block) = (self.device.clone(), self.allocate(len));
        drop(mapping);
        // SAFETY: the word is never freed, and the queues' order keeps its uses apart.
        unsafe {
            queue
                .transfer(Transfer::Upload { to: block, from: HostSource::new(word.as_ptr().cast(), 8) })
                .unwrap();
            queue.launch(&self.kernels[0], Dimensions::default(), block).unwrap();
            queue
                .transfer(Transfer::Download { to: HostTarget::new(word.as_ptr().cast(), 8), from: block })
                .unwrap();
        }
        queue.defer(Box::new(move || device.free(block).unwrap())).unwrap();
    }

    fn close(self) {
        drop(self.kernels);
        let slot = self.device.slot;
        drop(self.device);
        slot.close().unwrap();
        assert!(lock(&self.card).has_nothing_left());
    }
}

fn target(vars: DeviceAddr) -> Target {
    Target { request: Request::default(), vars, run_on_host: None }
}

fn new_word() -> &'static AtomicU64 {
    Box::leak(Box::default())
}

/// Together the threads stage more uploads than the ring has slots.
fn threads_share_the_ring<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(64 * MIB, 16 * MIB);
    rig.on_threads(3, |id| {
        (0..2).for_each(|round| rig.region(id, 256, 1000 * id + 100 * round, SLOTS as u64 / 2))
    });
    rig.close();
}

/// A kernel's end frees only the slots that were staged before its launch.
fn the_ring_fills_while_a_kernel_runs<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(64 * MIB, 16 * MIB);
    let block = rig.allocate(8);
    rig.upload(block, 0, true);
    rig.on_threads(2, |id| match id {
        0 => rig.run(0, block),
        _ => rig.region(id, 256, 100, 2 * SLOTS as u64),
    });
    assert_eq!(rig.download(block), 1);
    rig.close();
}

/// The limit holds little, so blocks and stacks pass between the threads and the driver.
fn threads_share_the_pool<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(64 * MIB, 6 * MIB);
    rig.on_threads(3, |id| {
        for (round, len) in (0..).zip([8, 8, 2 * MIB, 8]) {
            rig.region(id, len, 1000 * id + 100 * round, 1);
        }
        if id == 0 {
            rig.device.trim().unwrap();
        }
    });
    rig.close();
}

fn nowait_regions_run_beside_others<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(64 * MIB, 16 * MIB);
    rig.on_threads(2, |id| {
        let (block, (done, awaited)) = (rig.allocate(8), channel());
        rig.upload(block, id, false);
        for done in [done.clone(), done] {
            let finish =
                move |completion: crate::base::error::Result<_>| done.send(completion.unwrap()).unwrap();
            // SAFETY: the block is freed only after both regions.
            unsafe { rig.device.run_later(&rig.kernels[0], target(block), finish) }.unwrap();
        }
        rig.region(id, 8, 100 + 10 * id, 1);
        assert_eq!([(); 2].map(|()| awaited.recv().unwrap()), [Completion::Returned; 2]);
        assert_eq!(rig.download(block), id + 2);
        rig.device.free(block).unwrap();
    });
    rig.close();
}

/// Each thread passes a word from a queue that they share to one of its own, and back.
fn queues_keep_their_order<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(64 * MIB, 16 * MIB);
    let queues = [(); 3].map(|()| rig.device.add_queue().unwrap());
    rig.on_threads(2, |id| {
        let (shared, own, word, callbacks) = (&queues[2], &queues[id as usize], new_word(), new_word());
        for (step, (queue, next)) in (0..).zip([(shared, own), (own, shared), (shared, own)]) {
            rig.queue_region(queue, 8, word);
            let check = move || {
                assert!(word.load(Relaxed) > step, "a callback ran before the work that came first");
                callbacks.fetch_add(1, Relaxed);
            };
            queue.defer(Box::new(check)).unwrap();
            next.follow(queue).unwrap();
        }
        assert!(!own.is_idle().unwrap() || word.load(Relaxed) == 3);
        own.synchronize().unwrap();
        assert_eq!(word.load(Relaxed), 3);
        shared.synchronize().unwrap();
        assert_eq!(callbacks.load(Relaxed), 3);
    });
    queues.into_iter().for_each(|queue| queue.close().unwrap());
    rig.close();
}

/// The card holds one block for each thread, so a region fits only once the one before is freed.
fn a_full_card_waits_for_its_queues<const STREAMS: bool>() {
    let rig = Rig::<STREAMS>::new(2 * (8 + 1) * MIB, 16 * MIB);
    let queues = [(); 2].map(|()| rig.device.add_queue().unwrap());
    rig.on_threads(2, |id| {
        let (queue, word) = (&queues[id as usize], new_word());
        (0..3).for_each(|_| rig.queue_region(queue, 8 * MIB, word));
        queue.synchronize().unwrap();
        assert_eq!(word.load(Relaxed), 3);
    });
    queues.into_iter().for_each(|queue| queue.close().unwrap());
    rig.close();
}

macro_rules! on_both_kinds_of_driver {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[test]
            fn with_streams() {
                super::explore(super::$scenario::<true>);
            }

            #[test]
            fn with_threads() {
                super::explore(super::$scenario::<false>);
            }
        }
    )*};
}

on_both_kinds_of_driver! {
    threads_share_the_ring,
    the_ring_fills_while_a_kernel_runs,
    threads_share_the_pool,
    nowait_regions_run_beside_others,
    queues_keep_their_order,
    a_full_card_waits_for_its_queues,
}
