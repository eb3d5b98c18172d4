//! A mounted filesystem, and what its syncs have been found to cost.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Filesystem;

/// Flash syncs in far less, and a spinning disk or a distant one in more.
const DEAR_SYNC: Duration = Duration::from_millis(4);

pub(super) struct Device {
    pub filesystem: Filesystem,
    /// The others may have had much to flush, or have waited for another program's.
    quickest_sync: Mutex<Option<Duration>>,
}

impl Device {
    /// The one that holds `path`.
    pub fn of(path: &Path) -> Self {
        Self {
            filesystem: Filesystem::of(path),
            quickest_sync: Mutex::default(),
        }
    }

    /// Runs `sync`, and notes how long it takes.
    pub fn time<T>(&self, sync: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let (outcome, cost) = (sync(), began.elapsed());
        let mut quickest = self.quickest_sync.lock().unwrap();
        *quickest = Some(quickest.map_or(cost, |quickest| quickest.min(cost)));
        outcome
    }

    /// Whether it has been synced, and that is slow or loads servers that all ranks share.
    pub fn has_dear_syncs(&self) -> bool {
        let quickest = *self.quickest_sync.lock().unwrap();
        quickest.is_some_and(|cost| cost >= DEAR_SYNC || !self.filesystem.is_local)
    }
}
