//! The vector instructions that this process uses.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The best level of this processor, unless `QMSORT_SIMD` caps it at `avx2` or `portable`.
#[inline]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        let best = Level::new();
        match std::env::var("QMSORT_SIMD").as_deref() {
            Ok("portable") => Level::fallback(),
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => best.as_avx2().map_or(best, Level::Avx2),
            _ => best,
        }
    });
    *LEVEL
}
