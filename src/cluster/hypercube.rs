//! The arithmetic of a mixed-radix hypercube: a rank's number is one digit for each dimension.

/// One digit of the ranks' numbers. A round of the exchange settles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many ranks lie along it.
    pub size: usize,
    stride: usize,
}

impl Dimension {
    /// The digit that `rank` has in this dimension.
    pub fn digit(self, rank: usize) -> usize {
        rank / self.stride % self.size
    }

    /// The rank that differs from `rank` at most in having `digit` here.
    pub fn neighbour(self, rank: usize, digit: usize) -> usize {
        rank - self.digit(rank) * self.stride + digit * self.stride
    }
}

/// A round costs a pass over the runs, which fewer connections than this do not repay.
const MOST_PARTNERS: usize = 64;

/// Factors `rank_count` as evenly as it goes into one to `most` dimensions, top digit first. For 0,
/// into the fewest that leave a rank few partners, or else as few partners as can be.
pub fn dimensions(rank_count: usize, most: usize) -> Vec<Dimension> {
    if most == 0 {
        let cubes = (1..=rank_count.bit_width() as usize).map(|most| dimensions(rank_count, most));
        let cube = cubes.min_by_key(|cube| (cube[0].size - 1).max(MOST_PARTNERS));
        return cube.expect("there is a rank");
    }
    let mut stride = rank_count;
    let sizes = factors(rank_count, most, rank_count).expect("one dimension always fits");
    let dimension = |size| {
        stride /= size;
        Dimension { size, stride }
    };
    sizes.into_iter().map(dimension).collect()
}

/// At most `most` falling factors of `n`, none above `limit`, the first of them least.
fn factors(n: usize, most: usize, limit: usize) -> Option<Vec<usize>> {
    let firsts = (2..n.min(limit + 1)).filter(|&first| most > 1 && n.is_multiple_of(first));
    let mut splits = firsts.filter_map(|first| {
        let rest = factors(n / first, most - 1, first)?;
        Some([vec![first], rest].concat())
    });
    splits.next().or((n <= limit).then(|| vec![n]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(rank_count: usize, most: usize) -> Vec<usize> {
        dimensions(rank_count, most)
            .iter()
            .map(|d| d.size)
            .collect()
    }

    #[test]
    fn factors_evenly() {
        assert_eq!(sizes(1, 2), [1]);
        assert_eq!(sizes(7, 3), [7]);
        assert_eq!(sizes(8, 1), [8]);
        assert_eq!(sizes(8, 2), [4, 2]);
        assert_eq!(sizes(8, 9), [2, 2, 2]);
        assert_eq!(sizes(12, 3), [3, 2, 2]);
        assert_eq!(sizes(1024, 2), [32, 32]);
    }

    #[test]
    fn by_default_a_rank_has_at_most_64_partners() {
        assert_eq!(sizes(1, 0), [1]);
        assert_eq!(sizes(65, 0), [65]);
        assert_eq!(sizes(66, 0), [11, 6]);
        assert_eq!(sizes(4096, 0), [64, 64]);
        assert_eq!(sizes(8192, 0), [32, 16, 16]);
        assert_eq!(sizes(67, 0), [67]);
        assert_eq!(sizes(4 * 67, 0), [67, 4]);
    }

    #[test]
    fn settling_each_digit_reaches_any_rank() {
        for count in 1..40 {
            let cube = dimensions(count, 3);
            for (from, to) in (0..count * count).map(|pair| (pair / count, pair % count)) {
                assert_eq!(
                    cube.iter().fold(from, |at, d| d.neighbour(at, d.digit(to))),
                    to
                );
            }
        }
    }
}
