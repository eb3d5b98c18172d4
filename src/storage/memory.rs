//! Page-aligned memory, allocated once and reused: touching a fresh page costs more than sorting it.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, Mutex};

use memmap2::{Advice, MmapMut};

use crate::error::{Error, Result};

/// Zeroed, page-aligned bytes that count as resident only once they are touched.
pub struct Buffer(MmapMut);

impl Buffer {
    /// Reserves `size_bytes`, in huge pages where the system has them.
    pub fn new(size_bytes: usize) -> Result<Self> {
        let map = MmapMut::map_anon(size_bytes).map_err(|cause| {
            Error::failed(format!("cannot allocate {size_bytes} bytes: {cause}"))
                .advise("pass a smaller --memory")
        })?;
        map.advise(Advice::HugePage).ok();
        Ok(Self(map))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// A bounded pool of equal buffers, for reads, writes and messages.
#[derive(Clone)]
pub struct Frames(Arc<Pool>);

struct Pool {
    frame_bytes: usize,
    frame_count: usize,
    shelf: Mutex<Shelf>,
    returned: Condvar,
}

#[derive(Default)]
struct Shelf {
    idle: Vec<Buffer>,
    lent: usize,
}

impl Frames {
    /// A pool that lends at most `frame_count` frames at a time.
    pub fn new(frame_bytes: usize, frame_count: usize) -> Self {
        Self(Arc::new(Pool {
            frame_bytes,
            frame_count,
            shelf: Mutex::default(),
            returned: Condvar::new(),
        }))
    }

    /// The capacity of each frame.
    pub fn frame_bytes(&self) -> usize {
        self.0.frame_bytes
    }

    /// How many frames can be out at a time.
    pub fn frame_count(&self) -> usize {
        self.0.frame_count
    }

    /// Whether [`take`](Self::take) would wait.
    pub fn is_exhausted(&self) -> bool {
        self.0.shelf.lock().unwrap().lent == self.0.frame_count
    }

    /// An empty frame, once there is one.
    pub fn take(&self) -> Result<Frame> {
        let pool = &self.0;
        let exhausted = |shelf: &mut Shelf| shelf.lent == pool.frame_count;
        let shelf = pool.shelf.lock().unwrap();
        let mut shelf = pool.returned.wait_while(shelf, exhausted).unwrap();
        let idle = shelf.idle.pop();
        let buffer = idle.map_or_else(|| Buffer::new(pool.frame_bytes), Ok)?;
        shelf.lent += 1;
        Ok(Frame {
            buffer: Some(buffer),
            len: 0,
            pool: pool.clone(),
        })
    }
}

/// A buffer on loan from [`Frames`]. It reads as its filled part.
pub struct Frame {
    buffer: Option<Buffer>,
    len: usize,
    pool: Arc<Pool>,
}

impl Frame {
    /// The part not yet filled. It holds whatever the last borrower left.
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.buffer.as_mut().expect("held until dropped")[self.len..]
    }

    /// The length of [`room`](Self::room).
    pub fn room_bytes(&self) -> usize {
        self.pool.frame_bytes - self.len
    }

    /// Counts the next `size_bytes` as filled, and returns them.
    pub fn grow(&mut self, size_bytes: usize) -> &mut [u8] {
        let start = self.len;
        self.len += size_bytes;
        &mut self[start..]
    }
}

impl Deref for Frame {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer.as_ref().expect("held until dropped")[..self.len]
    }
}

impl DerefMut for Frame {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer.as_mut().expect("held until dropped")[..self.len]
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let mut shelf = self.pool.shelf.lock().unwrap();
        shelf.idle.extend(self.buffer.take());
        shelf.lent -= 1;
        self.pool.returned.notify_one();
    }
}
