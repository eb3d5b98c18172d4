//! Runs [`qmsort_fuzz::index`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    qmsort_fuzz::index(data);
});
