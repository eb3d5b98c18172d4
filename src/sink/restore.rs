//! Turns merged rows back into the bytes of the output, from any offset on.

use crate::record::Layout;

/// Rows in pieces, as the records that they become.
pub struct Restored<'a> {
    layout: &'a Layout,
    pieces: &'a [&'a [u8]],
    /// The bytes of records before each piece, and then of all.
    starts: Vec<u64>,
}

impl<'a> Restored<'a> {
    pub fn new(layout: &'a Layout, pieces: &'a [&'a [u8]]) -> Self {
        let mut starts = vec![0];
        for rows in pieces {
            let size_bytes = rows.len() / layout.shape().row_bytes * layout.output_record_bytes();
            starts.push(starts[starts.len() - 1] + size_bytes as u64);
        }
        Self {
            layout,
            pieces,
            starts,
        }
    }

    pub fn size_bytes(&self) -> u64 {
        self.starts[self.pieces.len()]
    }

    /// Fills `bytes` from `offset` on.
    pub fn read(&self, mut offset: u64, mut bytes: &mut [u8]) {
        while !bytes.is_empty() {
            let at = self.starts.partition_point(|&start| start <= offset) - 1;
            let (start, end) = (self.starts[at], self.starts[at + 1]);
            let (part, rest) = bytes.split_at_mut(bytes.len().min((end - offset) as usize));
            restore(
                self.layout,
                self.pieces[at],
                (offset - start) as usize,
                part,
            );
            (offset, bytes) = (end, rest);
        }
    }
}

/// Fills `bytes` with the records of `rows`, from `skip` bytes in. Either end may cut a record.
fn restore(layout: &Layout, rows: &[u8], mut skip: usize, mut bytes: &mut [u8]) {
    let (row_bytes, record_bytes) = (layout.shape().row_bytes, layout.output_record_bytes());
    while !bytes.is_empty() {
        let rows = &rows[skip / record_bytes * row_bytes..];
        let (inside, whole) = (skip % record_bytes, bytes.len() / record_bytes);
        let mut len = whole * record_bytes;
        if inside == 0 && whole > 0 {
            layout.restore(&rows[..whole * row_bytes], &mut bytes[..len]);
        } else {
            let mut record = vec![0; record_bytes];
            len = bytes.len().min(record_bytes - inside);
            layout.restore(&rows[..row_bytes], &mut record);
            bytes[..len].copy_from_slice(&record[inside..][..len]);
        }
        (skip, bytes) = (skip + len, &mut bytes[len..]);
    }
}
