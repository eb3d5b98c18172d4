//! Sorting, merging and packing of rows in memory: no I/O, no ranks.
