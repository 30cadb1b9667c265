//! The stock plugin's environment variables, and ours that concern only AMD GPUs.

use std::sync::LazyLock;

use gompx_common::base::settings;

pub struct Settings {
    pub teams: Option<u32>,
    pub threads: Option<u32>,
    pub heap_bytes: u64,
    pub arena_bytes: u64,
    pub stack_bytes: u64,
    pub lds_bytes: Option<u32>,
    /// Copies up to this size go through pinned memory.
    pub staging_limit: usize,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    // For the stock plugin, zero means the default.
    let count = |name| settings::count(name, 0..=i32::MAX as u32).filter(|&count| count > 0);
    let bytes = |name, most| {
        settings::size(name, 0..=most).filter(|&bytes| bytes > 0).map(|bytes| bytes.next_multiple_of(16))
    };
    Settings {
        teams: count(c"GCN_NUM_TEAMS").or_else(|| count(c"GCN_NUM_GANGS")),
        threads: count(c"GCN_NUM_THREADS").or_else(|| count(c"GCN_NUM_WORKERS")),
        heap_bytes: bytes(c"GCN_HEAP_SIZE", 1 << 40).unwrap_or(100 << 20),
        arena_bytes: bytes(c"GCN_TEAM_ARENA_SIZE", 1 << 30).unwrap_or(64 << 10),
        stack_bytes: bytes(c"GCN_STACK_SIZE", 1 << 30).unwrap_or(32 << 10),
        lds_bytes: settings::size(c"GOMP_GCN_LOWLAT_POOL", 0..=u32::MAX.into()).map(|bytes| bytes as u32),
        staging_limit: settings::size(c"GOMPX_STAGING_LIMIT", 0..=64 << 20).unwrap_or(256 << 10) as usize,
    }
});
