//! What the programs, the tests and the benchmarks use beyond the public API. It may change.

pub mod budget {
    pub use crate::budget::Grain;
}

pub mod checkpoint {
    pub use crate::checkpoint::{Commit, LISTING, Manifest, decode, encode, part_name};
}

pub mod cluster {
    pub use crate::cluster::{
        Allowance, Alone, Bag, Cores, Message, Post, Rank, Schedule, Seat, Topic, Transport,
        concatenate, dimensions, mpi, piece,
    };
}

pub mod driver {
    pub use crate::driver::run;
}

pub mod error {
    pub use crate::error::Context;
}

pub mod kernel {
    pub use crate::kernel::{
        Slabs, back_end, merge, pack, packed_bound, scratch_len, sort, unpack,
    };
}

pub mod launch {
    pub use crate::launch::Platform;
}

pub mod list {
    pub use crate::list::{Line, keywords, lines, path, paths};
}

pub mod record {
    pub use crate::record::hdf5::describe as describe_hdf5;
    pub use crate::record::{
        Class, Field, Form, Header, Lots, MAX_RECORD_BYTES, Npy, Reading, Shape, Table,
    };
}

pub mod run {
    pub use crate::run::{Attempt, Entry, FileId, Files, Parser, Pivot, Reader, Slice, Tie};
}

pub mod source {
    pub use crate::source::{Gatherer, Kind, Means, Stream};
}

pub mod storage {
    pub use crate::storage::{
        Access, AnyStorage, Buffer, Disk, File, Filesystem, Frames, Handle, Lane, Mapping, Stat,
        Storage, Store, checksum, exit_on_bus_error, if_present, is_stdio, name_of_input,
    };
}
