//! Rows order as their records should, and restore to the same bytes.

use std::cmp::Ordering;

use fastrand::Rng;

use super::resolve;
use crate::kernel;
use crate::record::{Class, Field, Layout, Mode, Type};

fn normalise(layout: &Layout, records: &[u8], first_position: u64) -> Vec<u8> {
    let mut rows = vec![0xaa; records.len() / layout.record_bytes() * layout.shape().row_bytes];
    layout.normalise(records, first_position, &mut rows);
    rows
}

fn restore(layout: &Layout, rows: &[u8]) -> Vec<u8> {
    let mut output =
        vec![0xaa; rows.len() / layout.shape().row_bytes * layout.output_record_bytes()];
    layout.restore(rows, &mut output);
    output
}

fn sort(layout: &Layout, records: &[u8]) -> Vec<u8> {
    let rows = normalise(layout, records, 0);
    let mut rows: Vec<_> = rows.chunks(layout.shape().row_bytes).collect();
    rows.sort_by(|a, b| layout.shape().compare(a, b));
    restore(layout, &rows.concat())
}

/// The promised order of two values, by Rust's own comparisons.
fn compare_values(value_type: Type, by_bits: bool, a: &[u8], b: &[u8]) -> Ordering {
    let bits = |value: &[u8]| {
        let push = |bits: u128, byte: &u8| bits << 8 | u128::from(*byte);
        match value_type.is_big_endian() {
            true => value.iter().fold(0, push),
            false => value.iter().rfold(0, push),
        }
    };
    let signed = |value: &[u8]| (bits(value) << (128 - 8 * value.len())) as i128;
    let float = |value: &[u8]| match value.len() {
        2 => f64::from(f32::from_bits((bits(value) as u32) << 16)),
        4 => f64::from(f32::from_bits(bits(value) as u32)),
        _ => f64::from_bits(bits(value) as u64),
    };
    match value_type.class() {
        Class::Bytes => a.cmp(b),
        Class::Unsigned => bits(a).cmp(&bits(b)),
        Class::Signed => signed(a).cmp(&signed(b)),
        Class::Time => {
            (signed(a) == i128::MIN, signed(a)).cmp(&(signed(b) == i128::MIN, signed(b)))
        }
        Class::Float | Class::Bfloat => match (float(a).is_nan(), float(b).is_nan()) {
            (true, true) if !by_bits => Ordering::Equal,
            _ if !by_bits && float(a) == float(b) => Ordering::Equal,
            (false, false) => float(a).total_cmp(&float(b)),
            (a_is_nan, b_is_nan) => (a_is_nan, bits(a)).cmp(&(b_is_nan, bits(b))),
        },
    }
}

fn compare_records(fields: &[Field], mode: Mode, a: &[u8], b: &[u8]) -> Ordering {
    let by_bits =
        mode == Mode::Sort && fields.len() == 1 && fields[0].value_type.bytes() == a.len();
    let values = fields
        .iter()
        .flat_map(|f| f.offsets().map(move |at| (f, at)));
    values.fold(Ordering::Equal, |order, (field, offset)| {
        let range = offset..offset + field.value_type.bytes();
        let (a, b) = if field.descending { (b, a) } else { (a, b) };
        order.then(compare_values(
            field.value_type,
            by_bits,
            &a[range.clone()],
            &b[range],
        ))
    })
}

fn random_field(rng: &mut Rng, record_bytes: usize) -> Field {
    use Class::*;
    loop {
        let class = rng
            .choice([Unsigned, Signed, Float, Bfloat, Time, Bytes])
            .unwrap();
        let bytes = match class {
            Bytes => rng.usize(1..=record_bytes),
            Float => 4 << rng.u32(0..2),
            Bfloat => 2,
            _ if rng.bool() => rng.usize(1..=record_bytes),
            _ => 1 << rng.u32(0..5),
        };
        let count = rng.choice([1, 1, 1, 1, 2, 3, 9]).unwrap();
        if let Some(value_type) = Type::new(class, bytes, rng.bool())
            && let Some(room) = record_bytes.checked_sub(count * bytes)
        {
            return Field {
                offset: rng.usize(0..=room),
                value_type,
                count,
                descending: rng.bool(),
            };
        }
    }
}

/// Mostly the bytes that zeros, infinities, NaNs and extremes are made of, and many near ties.
fn random_records(rng: &mut Rng, record_bytes: usize, count: usize) -> Vec<u8> {
    let mut record = vec![0; record_bytes];
    let mut records = Vec::new();
    for _ in 0..count {
        let byte = [0, 0, 0, 0xff, 0xff, 0x80, 0x7f, 0xf0, 1, rng.u8(..)][rng.usize(..10)];
        match rng.u8(..20) {
            0 => record.fill(0),
            1 => record.fill_with(|| rng.u8(..)),
            _ => record[rng.usize(..record_bytes)] = byte,
        }
        records.extend(&record);
    }
    records
}

#[test]
fn random_layouts_keep_order_and_bytes() {
    for seed in 0..6000 {
        let rng = &mut Rng::with_seed(seed);
        let record_bytes = [
            1,
            2,
            4,
            8,
            rng.usize(3..8),
            16,
            rng.usize(1..40),
            rng.usize(1..300),
        ][rng.usize(..8)];
        let fields: Vec<_> = (0..rng.u8(1..4))
            .map(|_| random_field(rng, record_bytes))
            .collect();
        let mode = rng
            .choice([Mode::Sort, Mode::Sort, Mode::Count, Mode::Argsort])
            .unwrap();
        let Ok(layout) = Layout::new(
            record_bytes,
            &fields,
            &[],
            &crate::Format {
                mode,
                ..Default::default()
            },
        ) else {
            continue;
        };
        let records = random_records(rng, record_bytes, 600);
        let mut numbered: Vec<_> = (0u64..).zip(records.chunks(record_bytes)).collect();
        numbered.sort_by(|a, b| compare_records(&fields, mode, a.1, b.1));
        let expected = numbered.iter().flat_map(|&(position, record)| match mode {
            Mode::Argsort => position.to_le_bytes().to_vec(),
            Mode::Count => [record, &1u64.to_le_bytes()].concat(),
            _ => record.to_vec(),
        });
        assert!(
            expected.eq(sort(&layout, &records)),
            "seed {seed}: {layout:?}"
        );
    }
}

#[test]
fn every_f16_has_its_promised_place() {
    let negative = (0x8000..=0xfc00).rev();
    let in_order = negative.chain(0..=0x7fff).chain(0xfc01..=0xffff);
    let expected: Vec<u8> = in_order.flat_map(u16::to_le_bytes).collect();
    let all: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    assert!(sort(&resolve("-t f16", &[&[]]).unwrap().layout, &all) == expected);
}

#[test]
fn positions_count_from_the_first_given() {
    let layout = resolve("-t u8 --argsort", &[&[]]).unwrap().layout;
    let positions = restore(&layout, &normalise(&layout, &[7; 5000], 1 << 40));
    let expected = ((1u64 << 40)..).take(5000).flat_map(u64::to_le_bytes);
    assert!(expected.eq(positions));
}

#[test]
fn an_edge_list_is_a_word() {
    let reading = resolve("--record-size 8 -k 0:u32 -k 4:u32", &[&[]]).unwrap();
    assert!(reading.layout.shape().is_word());
    let row = normalise(&reading.layout, &[1, 0, 0, 0, 2, 0, 0, 0], 0);
    assert_eq!(row, (1u64 << 32 | 2).to_le_bytes());
}

#[test]
fn an_integer_of_any_width_up_to_8_bytes_is_a_word() {
    for (name, row_bytes) in [("u24", 4), ("i40", 8), ("u48be", 8), ("i56be", 8)] {
        let layout = |mode| {
            resolve(&format!("-t {name} {mode}"), &[&[]])
                .unwrap()
                .layout
        };
        assert!(layout("").shape().is_word());
        let words = layout("--count").bare_words().unwrap();
        assert_eq!(words.shape().row_bytes, row_bytes);
        assert_eq!(layout("--count").shape().key_bytes, row_bytes);
    }
}

/// Scratch space holds two sets of runs, and is promised to stay within 2.6 times the data.
#[test]
fn the_residues_of_floats_take_little_room_in_a_run() {
    let rng = &mut Rng::with_seed(1);
    let kinds = [(Class::Bfloat, 2), (Class::Float, 4), (Class::Float, 8)];
    for ((class, bytes), count) in kinds
        .iter()
        .flat_map(|&k| [1, 2, 3, 50, 500, 4000].map(|n| (k, n)))
    {
        let value_type = Type::new(class, bytes, false).unwrap();
        let (nan, sign) = (value_type.infinity().unwrap(), 1 << (8 * bytes - 1));
        let field = Field {
            count,
            ..Field::ascending(0, value_type)
        };
        for (percent, payload_bytes) in [0, 1, 10, 50, 90]
            .into_iter()
            .flat_map(|p| [(p, 0), (p, 8)])
        {
            let record_bytes = count * bytes + payload_bytes;
            let layout = Layout::new(
                record_bytes,
                &[field],
                &[],
                &crate::Format {
                    mode: Mode::Unique,
                    ..Default::default()
                },
            )
            .unwrap();
            let mut records = vec![0; (200_000 / record_bytes) * record_bytes];
            rng.fill(&mut records);
            let keys = records
                .chunks_mut(record_bytes)
                .map(|r| &mut r[field.range()]);
            for value in keys.flat_map(|key| key.chunks_mut(bytes)) {
                if rng.u8(..100) < percent {
                    let odd = rng
                        .choice([sign, sign | nan | nan >> 1, nan | 1954])
                        .unwrap();
                    value.copy_from_slice(&odd.to_le_bytes()[..bytes]);
                }
            }
            let (shape, rows) = (layout.shape(), normalise(&layout, &records, 0));
            let mut rows: Vec<_> = rows.chunks(shape.row_bytes).collect();
            rows.sort_by(|a, b| shape.compare(a, b));
            let (block_rows, mut packed_bytes) = (((16 << 10) / shape.row_bytes).max(1), 0);
            for block in rows.chunks(block_rows).map(<[_]>::concat) {
                let mut packed = vec![0; kernel::packed_bound(block.len())];
                let len = kernel::pack(shape, &block, &mut packed);
                let mut unpacked = vec![0; block.len()];
                kernel::unpack(shape, &packed[..len], &mut unpacked).unwrap();
                assert!(unpacked == block && shape.compare(&packed, &block).is_eq());
                packed_bytes += len;
            }
            let ratio = packed_bytes as f64 / records.len() as f64;
            let most = if percent == 0 { 1.05 } else { 1.3 };
            assert!(
                ratio < most,
                "{ratio} for {percent}% of {field:?} and {payload_bytes} bytes"
            );
        }
    }
}

#[test]
fn only_layouts_whose_floats_were_ordered_by_bits_are_superseded() {
    let stored = |record_bytes, class, mode| -> Layout {
        let value = format!(r#"{{"class":"{class}","bytes":8,"big_endian":false}}"#);
        let field = format!(r#"{{"offset":0,"value_type":{value},"count":1,"descending":false}}"#);
        let text =
            format!(r#"{{"record_bytes":{record_bytes},"fields":[{field}],"mode":"{mode}"}}"#);
        serde_json::from_str(&text).unwrap()
    };
    for (options, old, is_changed) in [
        ("-t f64", stored(8, "float", "sort"), false),
        ("-t i64 -u", stored(8, "signed", "unique"), false),
        ("-t f64 -u", stored(8, "float", "unique"), true),
        ("-t f64 --argsort", stored(8, "float", "argsort"), true),
        ("--record-size 9 -k 0:f64", stored(9, "float", "sort"), true),
        (
            "--record-size 8 -k 0:f64 -k 0:u8",
            stored(8, "float", "sort"),
            true,
        ),
    ] {
        let new = resolve(options, &[&[]]).unwrap().layout;
        assert_eq!(
            (new.supersedes(&old), new != old),
            (is_changed, is_changed),
            "{options}"
        );
        assert!(!new.supersedes(&new) && !new.supersedes(&stored(8, "float", "count")));
    }
}

#[test]
fn spellings_of_one_order_give_one_layout() {
    let layout = |options| resolve(options, &[&[]]).unwrap().layout;
    for (one, other) in [
        ("", "-t int64"),
        ("-t u32 -r", "--record-size 4 -k 0:u32:desc"),
        ("-t u32be", "--record-size 4 -k 0:bytes3 -k 3:u8"),
        ("-t i64", "--record-size 8 -k 0:i64 -k 2:f16:desc"),
        ("-t f64", "--record-size 8 -k 0:f64"),
        ("-t i8", "-t i8be --skip 0"),
    ] {
        assert_eq!(layout(one), layout(other), "{one} and {other}");
    }
    assert_ne!(layout("-t u32"), layout("-t u32be"));
}

#[test]
fn a_reading_survives_both_encodings() {
    let reading = resolve("--record-size 24 -k 3:f32be:desc --count", &[&[0; 48]]).unwrap();
    let bytes = postcard::to_stdvec(&reading).unwrap();
    assert_eq!(reading, postcard::from_bytes(&bytes).unwrap());
    let json = serde_json::to_string(&reading.layout).unwrap();
    assert_eq!(reading.layout, serde_json::from_str(&json).unwrap());
    // Checkpoints hold this text, so a change to it must still read the old one.
    let stored = r#"{"record_bytes":24,"fields":[{"offset":3,"value_type":{"class":"float","bytes":4,"big_endian":true},"count":1,"descending":true}],"mode":"count","floats_by_value":true}"#;
    assert_eq!(reading.layout, serde_json::from_str(stored).unwrap());
    let added = r#","sums":[],"min_count":null,"seed":null}"#;
    assert_eq!(json, stored.trim_suffix("}").to_owned() + added);
}
