//! Runs [`qmsort_fuzz::checkpoint`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    qmsort_fuzz::checkpoint(data);
});
