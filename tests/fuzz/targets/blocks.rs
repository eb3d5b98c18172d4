//! Runs [`qmsort_fuzz::blocks`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    qmsort_fuzz::blocks(data);
});
