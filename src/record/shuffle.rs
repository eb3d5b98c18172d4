//! A shuffle is a sort by *lots*: numbers that look random, one for each position of the input.
//!
//! Outputs and checkpoints depend on them, so they never change.

/// The step and the mixer of SplitMix64 (Steele, Lea and Flood 2014).
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// The lots of one seed. Each step is one to one, so no two positions tie.
#[derive(Clone, Copy)]
pub struct Lots([u64; 2]);

impl Lots {
    /// Two keys, since with one, some seeds would give the same lots a few positions apart.
    pub fn new(seed: u64) -> Self {
        Self([1, 2].map(|count| mix(seed.wrapping_add(STEP.wrapping_mul(count)))))
    }

    /// The lot of the record at `position`.
    #[inline]
    pub fn draw(self, position: u64) -> u64 {
        let [first, second] = self.0;
        mix(mix(position.wrapping_mul(STEP).wrapping_add(first)) ^ second)
    }
}
