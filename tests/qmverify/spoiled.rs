//! Seeded jobs of every mode and type, whose one right output is spoiled in one place.

use std::cmp::Ordering;

use fastrand::Rng;

use crate::support::{Folder, QMVERIFY, mpirun};

const MODES: [&str; 4] = ["", "--unique", "--count", "--argsort"];
const SPOILINGS: [Spoiling; 6] = {
    use Spoiling::*;
    [Drop, Change, Repeat, Overwrite, SwapNeighbours, Swap]
};

type Record = Vec<u8>;

#[test]
fn one_wrong_record_is_always_found() {
    (0..160).for_each(|seed| try_seed(seed, 0, &SPOILINGS));
}

#[cfg(feature = "mpi")]
#[test]
fn several_ranks_find_it_too() {
    for seed in 0..12 {
        try_seed(1000 + seed, 2 + seed % 3, &SPOILINGS[seed % 6..][..1]);
    }
}

#[test]
fn one_wrong_record_is_found_in_sums_counts_and_shuffles() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (folder, mut layout) = (Folder::new(), Layout::draw(rng));
        layout.payload_bytes = 21;
        let mut input = layout.records(rng);
        // Small enough that no sum overflows.
        input.iter_mut().for_each(|record| record[1..20].fill(0));
        folder.write("in", input.concat());
        let (keys, size) = (
            layout.options(),
            21 + layout.keys.iter().map(|it| it.bytes).sum::<usize>(),
        );
        let (options, size) = match seed % 6 {
            0 => (format!("{keys} --sum 0:u32"), size),
            1 => (
                format!("{keys} --sum 0:i128 --sum 17:u32be --min-count 300"),
                size,
            ),
            2 => (format!("{keys} --count --min-count 2"), size + 8),
            3 => (format!("{keys} --count --sum 0:i24"), size + 8),
            4 => (
                format!("--record-size {size} --shuffle --seed {seed}"),
                size,
            ),
            _ => (format!("--record-size {size} --shuffle --argsort"), 8),
        };
        folder
            .sort(0, &format!("{options} --skip 0 in out"))
            .succeeds();
        let right: Vec<Record> = folder.read("out").chunks(size).map(Vec::from).collect();
        let ranks = if cfg!(feature = "mpi") && seed < 6 {
            3
        } else {
            0
        };
        let arguments = format!(
            "{options} --skip 0 -S {} -i in",
            rng.choice(["4K", "64M"]).unwrap()
        );
        let spoilings = if ranks > 0 {
            &SPOILINGS[1..2]
        } else {
            &SPOILINGS
        };
        judge_all(
            &folder,
            (seed as usize, ranks, &arguments),
            &right,
            spoilings,
            rng,
        );
    }
}

fn try_seed(seed: usize, ranks: usize, spoilings: &[Spoiling]) {
    let rng = &mut Rng::with_seed(seed as u64);
    let (folder, mode) = (Folder::new(), MODES[seed % MODES.len()]);
    let layout = Layout::draw(rng);
    let input = layout.records(rng);
    let (first, second) = input.split_at(rng.usize(..=input.len()));
    folder.write("first", first.concat());
    folder.write("second", second.concat());

    let right = layout.output(&input, mode);
    let memory = rng.choice(["1K", "4K", "64K", "64M"]).unwrap();
    let arguments = format!(
        "{} {mode} --skip 0 -S {memory} -i first second",
        layout.options()
    );
    judge_all(&folder, (seed, ranks, &arguments), &right, spoilings, rng);
}

/// qmverify must pass the `right` output, and no other.
fn judge_all(
    folder: &Folder,
    (seed, ranks, arguments): (usize, usize, &str),
    right: &[Record],
    spoilings: &[Spoiling],
    rng: &mut Rng,
) {
    let judge = |output: &[Record]| {
        // The name has the seed, so that a failure shows it.
        let name = format!("out-{seed}");
        folder.write(&name, output.concat());
        let outcome = folder.run(mpirun(ranks, QMVERIFY), &format!("{arguments} {name}"));
        match output == right {
            true => outcome.ends_with(0).says("is right"),
            false => outcome.ends_with(1).says("is wrong"),
        };
    };
    judge(right);
    for spoiling in spoilings.iter().filter(|_| !right.is_empty()) {
        let last = right.len() - 1;
        let places = [0, last, rng.usize(..=last), rng.usize(..=last)];
        let mut output = right.to_vec();
        spoiling.apply(&mut output, rng.choice(places).unwrap(), rng);
        judge(&output);
    }
}

enum Spoiling {
    Drop,
    Change,
    Repeat,
    Overwrite,
    SwapNeighbours,
    Swap,
}

impl Spoiling {
    fn apply(&self, output: &mut Vec<Record>, place: usize, rng: &mut Rng) {
        let (before, anywhere) = (place.saturating_sub(1), rng.usize(..output.len()));
        match self {
            Self::Drop => drop(output.remove(place)),
            Self::Change => *rng.choice(&mut output[place]).unwrap() ^= 1 << rng.u8(..8),
            Self::Repeat => output.insert(place, output[place].clone()),
            Self::Overwrite => output[place] = output[before].clone(),
            Self::SwapNeighbours => output.swap(before, place),
            Self::Swap => output.swap(anywhere, place),
        }
    }
}

/// Keys side by side, after a payload.
struct Layout {
    payload_bytes: usize,
    keys: Vec<Key>,
}

#[derive(Clone, Copy)]
struct Key {
    /// As in the type's name.
    class: &'static str,
    bytes: usize,
    big_endian: bool,
    descending: bool,
}

impl Layout {
    fn draw(rng: &mut Rng) -> Self {
        let key_count = rng.choice([1, 1, 2, 4]).unwrap();
        Self {
            payload_bytes: rng.choice([0, 0, 1, 8, 21]).unwrap(),
            keys: (0..key_count).map(|_| Key::draw(rng)).collect(),
        }
    }

    /// Each key, and its offset.
    fn placed(&self) -> impl Iterator<Item = (Key, usize)> {
        self.keys.iter().scan(self.payload_bytes, |end, &key| {
            *end += key.bytes;
            Some((key, *end - key.bytes))
        })
    }

    fn is_plain(&self) -> bool {
        self.payload_bytes == 0 && self.keys.len() == 1
    }

    fn options(&self) -> String {
        if self.is_plain() {
            let reverse = if self.keys[0].descending { "-r" } else { "" };
            return format!("-t {} {reverse}", self.keys[0].name());
        }
        let size = self.payload_bytes + self.keys.iter().map(|key| key.bytes).sum::<usize>();
        self.placed()
            .fold(format!("--record-size {size}"), |options, (key, offset)| {
                let direction = if key.descending { ":desc" } else { "" };
                format!("{options} -k {offset}:{}{direction}", key.name())
            })
    }

    /// Their keys come from a pool, some far more often than others, or else are all drawn anew.
    fn records(&self, rng: &mut Rng) -> Vec<Record> {
        let draw = |rng: &mut Rng| self.keys.iter().flat_map(|key| key.value(rng)).collect();
        let pool_size = rng.choice([0, 1, 5, 300, 3000]).unwrap();
        let pool: Vec<Vec<u8>> = (0..pool_size).map(|_| draw(rng)).collect();
        let count = rng.choice([0, 1, 2, 40, 700, 700, 2000, 2000]).unwrap();
        let record = |_| {
            let key = match pool_size {
                0 => draw(rng),
                _ => pool[(rng.f64().powi(3) * pool_size as f64) as usize].clone(),
            };
            (0..self.payload_bytes)
                .map(|_| rng.u8(..))
                .chain(key)
                .collect()
        };
        (0..count).map(record).collect()
    }

    fn output(&self, input: &[Record], mode: &str) -> Vec<Record> {
        let by_bits = self.is_plain() && mode.is_empty();
        let compare = |a: &usize, b: &usize| {
            let orders = self.placed().map(|(key, offset)| {
                let [a, b] = [a, b].map(|&position| &input[position][offset..][..key.bytes]);
                key.compare(a, b, by_bits)
            });
            orders.fold(Ordering::Equal, Ordering::then)
        };
        let mut positions: Vec<_> = (0..input.len()).collect();
        positions.sort_by(compare);
        let groups = positions.chunk_by(|a, b| compare(a, b).is_eq());
        let number = |number: usize| (number as u64).to_le_bytes().to_vec();
        match mode {
            "--unique" => groups.map(|group| input[group[0]].clone()).collect(),
            "--count" => groups
                .map(|group| [input[group[0]].clone(), number(group.len())].concat())
                .collect(),
            "--argsort" => positions.iter().copied().map(number).collect(),
            _ => positions
                .iter()
                .map(|&position| input[position].clone())
                .collect(),
        }
    }
}

impl Key {
    fn draw(rng: &mut Rng) -> Self {
        let class = rng
            .choice(["u", "i", "i", "f", "f", "bf", "bytes"])
            .unwrap();
        let bytes = match class {
            "f" => 2 << rng.u8(..3),
            "bf" => 2,
            "bytes" => rng.usize(1..40),
            _ => rng.usize(1..=16),
        };
        Self {
            class,
            bytes,
            big_endian: class == "bytes" || rng.bool(),
            descending: rng.bool(),
        }
    }

    fn name(self) -> String {
        match (self.class, self.big_endian) {
            ("bytes", _) => format!("bytes{}", self.bytes),
            (class, true) => format!("{class}{}be", 8 * self.bytes),
            (class, false) => format!("{class}{}", 8 * self.bytes),
        }
    }

    /// Half are extremes: the ends of a range, and zeros, infinities and NaNs of either sign.
    fn value(self, rng: &mut Rng) -> Vec<u8> {
        let mut value = vec![rng.choice([0, 0, 0xff]).unwrap(); self.bytes];
        if rng.bool() {
            rng.fill(&mut value);
        } else {
            value[self.bytes - 1] ^= rng.u8(..2);
            if rng.bool() && self.class.ends_with('f') {
                let exponent = u16::MAX << (15 - self.exponent_bits());
                value[..2].copy_from_slice(&exponent.to_be_bytes());
            }
            value[0] ^= rng.u8(..2) << 7;
        }
        if !self.big_endian {
            value.reverse();
        }
        value
    }

    fn exponent_bits(self) -> usize {
        match (self.class, self.bytes) {
            ("f", 2) => 5,
            (_, 8) => 11,
            _ => 8,
        }
    }

    fn compare(self, a: &[u8], b: &[u8], by_bits: bool) -> Ordering {
        let (a, b) = if self.descending { (b, a) } else { (a, b) };
        let [a, b] = [a, b].map(|value| match self.big_endian {
            true => value.to_vec(),
            false => value.iter().rev().copied().collect(),
        });
        match self.class {
            "u" | "bytes" => a.cmp(&b),
            "i" => (a[0] as i8, &a).cmp(&(b[0] as i8, &b)),
            _ => self
                .float_rank(&a, by_bits)
                .cmp(&self.float_rank(&b, by_bits)),
        }
    }

    /// By sign and magnitude, with NaNs last; and then, if `by_bits`, by what tells equals apart.
    fn float_rank(self, value: &[u8], by_bits: bool) -> (i128, i128) {
        let bits = value
            .iter()
            .fold(0, |bits, &byte| bits << 8 | i128::from(byte));
        let sign = 1 << (8 * self.bytes - 1);
        let (magnitude, infinity) = (bits % sign, sign - (sign >> self.exponent_bits()));
        let (rank, detail) = match bits >= sign {
            _ if magnitude > infinity => (i128::MAX, bits),
            true => (-magnitude, -1),
            false => (magnitude, 0),
        };
        (rank, if by_bits { detail } else { 0 })
    }
}
