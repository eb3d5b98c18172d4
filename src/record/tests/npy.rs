//! Headers that numpy writes, and those that it would not. `tests/numpy.rs` asks numpy itself.

use super::{assert_refused, resolve};
use crate::record::{Header, Reading};

fn npy(descr: &str, shape: &str, data_bytes: usize) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    let length = (text.len() as u32).to_le_bytes();
    [
        b"\x93NUMPY\x03\0",
        &length[..],
        text.as_bytes(),
        &vec![0; data_bytes],
    ]
    .concat()
}

fn render(reading: &Reading, record_count: u64) -> Vec<u8> {
    match &reading.header {
        Header::Npy(npy) => npy.render(record_count),
        Header::Copied { .. } => panic!("a .npy gives a .npy"),
    }
}

fn key_offsets(options: &str, descr: &str) -> Vec<usize> {
    let reading = resolve(options, &[&npy(descr, "(0,)", 0)]).unwrap();
    reading.fields.iter().flat_map(|f| f.offsets()).collect()
}

#[test]
fn shards_of_one_dtype_give_one_array() {
    let (old, new) = (npy("u'>u4'", "(2L,)", 8), npy("\">u4\"", "( 3 , )", 12));
    let reading = resolve("-t u32be", &[&[], &old, &new]).unwrap();
    assert_eq!(reading.record_count, 5);
    assert_eq!(
        reading
            .data
            .iter()
            .map(|data| data.start)
            .collect::<Vec<_>>(),
        [0, old.len() as u64 - 8, new.len() as u64 - 12]
    );
    assert_eq!(reading.description, ".npy of u32, big-endian");
    let text = "{'descr': '>u4', 'fortran_order': False, 'shape': (5,), }";
    let expected = [b"\x93NUMPY\x01\0\x76\0", format!("{text:117}\n").as_bytes()].concat();
    assert_eq!(render(&reading, 5), expected);
    assert_eq!(render(&reading, u64::MAX).len(), 128);
}

#[test]
fn the_version_is_the_least_that_holds_the_header() {
    let wide: Vec<_> = (0..5000).map(|i| format!("('f{i}', '|u1')")).collect();
    let wide = format!("[{}]", wide.join(", "));
    for (descr, version) in [("[('é', '|u1')]", 1), (&wide, 2), ("[('π', '|u1')]", 3)] {
        let reading = resolve("", &[&npy(descr, "(0,)", 0)]).unwrap();
        let header = render(&reading, 0);
        assert_eq!((header[6], header.len() % 64), (version, 0));
        assert_eq!(resolve("", &[&header]).unwrap().header, reading.header);
    }
}

#[test]
fn keys_are_named_fields_and_never_padding() {
    let descr = r#"[('a', '|u1'), ('', '|V3'), (('title', "b's"), '<U2'), ('c', [('x', '<i2'), ('y', '>M8[10s]')]), ('d', '<f4', (2, 1))]"#;
    assert_eq!(key_offsets("", descr), [0, 4, 8, 12, 14, 22, 26]);
    assert_eq!(key_offsets("-k c.y -k b's:desc", descr), [14, 4, 8]);
    assert_eq!(key_offsets("--record-size 30 -k 1:u16", descr), [1]);
    assert_eq!(key_offsets("-k n", "[('z', '<c16'), ('n', '<i4')]"), [16]);
}

#[test]
fn the_header_describes_what_the_mode_writes() {
    for (options, descr, expected) in [
        ("-u", "'<M8[10s]'", "'<M8[10s]'"),
        ("--argsort", "'>f2'", "'<i8'"),
        ("--count", "'|S3'", "[('value', '|S3'), ('count', '<u8')]"),
        (
            "--count",
            "[('count', '|b1')]",
            "[('count', '|b1'), ('count_', '<u8')]",
        ),
    ] {
        let header = resolve(options, &[&npy(descr, "(0,)", 0)]).unwrap().header;
        assert!(
            matches!(&header, Header::Npy(npy) if npy.descr() == expected),
            "{header:?}"
        );
    }
}

#[test]
fn what_cannot_be_sorted_is_refused() {
    let pair = "[('n', '<i4'), ('z', '<c8')]";
    for (options, file, phrase) in [
        ("", npy("'|O'", "(1,)", 3), "objects"),
        (
            "-k n",
            npy("[('n', '<i4'), ('o', '|O8')]", "(1,)", 3),
            "objects",
        ),
        ("", npy("'<c8'", "(1,)", 8), "'<c8'"),
        ("", npy("'<f16'", "(1,)", 16), "'<f16'"),
        ("", npy("'StringDType()'", "(1,)", 8), "unsupported dtype"),
        ("", npy("'|S70000'", "(0,)", 0), "more than 65536 bytes"),
        ("", npy("'|S0'", "(4,)", 0), "no bytes"),
        ("", npy(pair, "(1,)", 12), "--key: n, z"),
        ("-k m", npy(pair, "(1,)", 12), "no field 'm'"),
        ("-t u32", npy("'<i4'", "(1,)", 4), "--type u32 contradicts"),
        ("-t i64", npy("'<M8[s]'", "(1,)", 8), "contradicts"),
        (
            "--record-size 2 -k 0:u8",
            npy("'<i4'", "(1,)", 4),
            "--record-size 4",
        ),
        ("", npy("'<f8'", "()", 8), "a single value"),
        ("", npy("'<f8'", "(1, 3)", 24), "--axis 1"),
        ("", npy("'<f8'", "(1, 9000)", 72_000), "--axis 1"),
        ("", npy("'<f8'", "(2, 9000)", 144_000), "over 65536 bytes"),
        ("", npy("'<f8'", "(2, 0)", 0), "no bytes"),
        ("-k 3", npy("'<f8'", "(2, 3)", 48), "no column '3'"),
        ("--axis 1", npy("'<f8'", "(6,)", 48), "drop --axis"),
        ("--trailer 8", npy("'<f8'", "(6,)", 48), "drop --trailer"),
        ("", npy("'<V2'", "(2,)", 4), "--type bf16"),
        ("-t f32", npy("'<V2'", "(2,)", 4), "a type of 2 bytes"),
        (
            "-k w",
            npy("[('n', '<i4'), ('w', '<V2')]", "(1,)", 6),
            "--record-size 6 --key 4:bf16",
        ),
        (
            "-u",
            npy("[('n', '<i4'), ('w', '<V2')]", "(1,)", 6),
            "name every part of the key",
        ),
        ("", npy("'<f8'", "(3,)", 16), "cut short"),
        ("", npy("'<f8'", "(18446744073709551615,)", 16), "cut short"),
        ("", npy("'<f8'", "(1,)", 16), "but 16 bytes follow"),
        ("", npy("'<f8'", "(-1,)", 8), "shape"),
        ("", npy(&"[".repeat(100_000), "(1,)", 8), "descr"),
    ] {
        assert_refused(options, &[&file], &["in0", phrase]);
    }
}

#[test]
fn shards_that_disagree_are_refused() {
    let ints = npy("'<i8'", "(1,)", 8);
    let floats = npy("'<f8'", "(1,)", 8);
    assert_refused("", &[&ints, &floats], &["in0", "'<i8'", "in1", "'<f8'"]);
    let pairs = npy("'<i8'", "(3, 2)", 48);
    assert_refused("", &[&pairs, &ints], &["(3, 2)", "(1,)"]);
    assert_refused("", &[&[0; 8], &ints], &["in1 is a .npy, but in0 is not"]);
}

#[test]
fn a_matrix_is_sorted_as_the_records_that_its_rows_are() {
    for (options, records) in [("", "-k 0:u64 -k 8:u64"), ("-k 1:desc", "-k 8:u64:desc")] {
        let rows = resolve(options, &[&npy("'<u8'", "(3, 2)", 48)]).unwrap();
        let records = resolve(&format!("--record-size 16 {records}"), &[&[0; 48]]).unwrap();
        assert_eq!((rows.layout, rows.record_count), (records.layout, 3));
    }
}

#[test]
fn huge_dtypes_cost_little_or_are_refused_at_a_limit() {
    let fields = |count, code| {
        (0..count)
            .map(|i| format!("('{i}', '{code}'),"))
            .collect::<String>()
    };
    let nested = |count| {
        (0..29).fold(format!("[{}]", fields(count, "i1")), |inner, _| {
            format!("[('a', {inner})]")
        })
    };
    assert_refused(
        "",
        &[&npy(&nested(65_536), "(0,)", 0)],
        &["262144 is the most"],
    );
    assert_eq!(key_offsets("", &nested(10_000)).len(), 10_000);
    let empty = format!("[('a', [{} ('b', 'u1')], (65536,))]", fields(10_000, "S0"));
    assert_eq!(key_offsets("", &empty).len(), 65_536);
    let mixed = npy("[('a', [('b', 'u1'), ('c', 'i1')], (32768,))]", "(0,)", 0);
    assert_refused("", &[&mixed], &["4096 is the most"]);
}

#[test]
fn a_cut_or_damaged_header_never_panics() {
    let file = npy("[('a', '<U2', (2,)), ('b', [('c', '>m8[D]')])]", "(2,)", 48);
    for length in 6..file.len() {
        assert_refused("", &[&file[..length]], &["in0", "cut short"]);
    }
    for (index, byte) in (0..file.len()).flat_map(|i| (0..=255).map(move |byte| (i, byte))) {
        let mut damaged = file.clone();
        damaged[index] = byte;
        if let Ok(reading) = resolve("", &[&damaged]) {
            let data_bytes = reading.record_count * reading.layout.record_bytes() as u64;
            assert_eq!(reading.data[0].start + data_bytes, file.len() as u64);
        }
    }
}
