//! Passes windows from the thread that feeds them to the workers.
//!
//! The next window can be taken as soon as this one is decoded. So it is ready by the time this one
//! is merged and written, and the workers go on without waiting for another thread to wake.

use std::mem;
use std::sync::Mutex;
use std::thread::{self, Thread};

use super::{Feed, Window};
use crate::error::Result;

/// The place where one window at a time changes hands.
pub struct Relay {
    slot: Mutex<Slot>,
    feeder: Thread,
    window_rows: usize,
}

#[derive(Default)]
enum Slot {
    #[default]
    Empty,
    Ready(Window),
    Decoding,
    Decoded(Window),
    Ended,
}

impl Relay {
    /// A relay of windows of up to `window_rows`, which the calling thread will supply.
    pub fn new(window_rows: usize) -> Self {
        Self {
            slot: Mutex::default(),
            feeder: thread::current(),
            window_rows,
        }
    }

    /// Gives `feed` what is left of the last window, and takes the next if it can. Then says
    /// whether there is one, or `None` if that is not known yet.
    pub fn supply(&self, feed: &mut Feed) -> Result<Option<bool>> {
        let mut slot = self.slot.lock().unwrap();
        *slot = match mem::take(&mut *slot) {
            Slot::Decoded(window) => {
                window.give_back(feed);
                Slot::Empty
            }
            other => other,
        };
        if matches!(*slot, Slot::Empty) && Window::is_ready(feed) {
            *slot = Window::take(feed, self.window_rows)?.map_or(Slot::Ended, Slot::Ready);
        }
        Ok(match *slot {
            Slot::Ready(_) => Some(true),
            Slot::Ended => Some(false),
            _ => None,
        })
    }

    /// Lends the next window to `decode`, if it is ready.
    pub fn decode<T>(&self, decode: impl FnOnce(&mut Window) -> Result<T>) -> Result<Option<T>> {
        let mut slot = self.slot.lock().unwrap();
        let mut window = match mem::replace(&mut *slot, Slot::Decoding) {
            Slot::Ready(window) => window,
            other => {
                *slot = other;
                return Ok(None);
            }
        };
        drop(slot);
        let outcome = decode(&mut window)?;
        *self.slot.lock().unwrap() = Slot::Decoded(window);
        self.feeder.unpark();
        Ok(Some(outcome))
    }
}
