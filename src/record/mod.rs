//! What the bytes of a file mean: types, keys and headers.

mod shape;

pub use shape::Shape;
