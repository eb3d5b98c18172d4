//! The stages of the sort. Each takes one durable state to the next, and the driver puts them in order.

mod compact;
mod exchange;
mod merge;
mod parts;
mod publish;
mod runs;
mod select;
mod sorted;
mod split;
mod streams;

pub use compact::compact;
pub use exchange::exchange;
pub use merge::merge;
pub use parts::find_parts;
pub use publish::publish;
pub use runs::{form_runs, sort_one_chunk};
pub use split::split;
pub use streams::read_streams;
