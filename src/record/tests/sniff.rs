//! Other formats are refused by name, and honest data is not.

use fastrand::Rng;

use super::{assert_refused, resolve};

/// `printf '1\n' | gzip -n`
const GZIP: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x33\xe4\x02\0\x53\xfc\x51\x67\x02\0\0\0";

#[test]
fn other_formats_are_refused_by_name() {
    let zstd = |data: &[u8]| zstd::encode_all(data, 1).unwrap();
    let zip = [
        b"PK\x03\x04\x2d\0\0\0\0\0",
        &[0; 16][..],
        b"\x05\0\0\0a.npy",
    ]
    .concat();
    let matlab = [&[b' '; 512][..], b"\x89HDF\r\n\x1a\n"].concat();
    let parquet = [b"PAR1", &[7; 9000][..], b"\x10\0\0\0PAR1"].concat();
    for (file, name) in [
        (GZIP, "gzip"),
        (&zstd(b""), "zstd"),
        (&zstd(&[1; 300_000]), "zstd"),
        (&zstd::bulk::compress(&[1; 300], 3).unwrap(), "zstd"),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"BZh91AY&SY", "bzip2"),
        (&zip, "zip"),
        (&matlab, "HDF5"),
        (&matlab[512..], "HDF5"),
        (&parquet, "Parquet"),
    ] {
        for options in ["", "-t u8", "--record-size 1 -k 0:u8"] {
            assert_refused(options, &[&[0; 8], file], &["in1", name, "--skip 0"]);
        }
        assert!(resolve("-t u8 --skip 0", &[file]).is_ok());
        assert!(resolve("-t u8 --header 0", &[file]).is_ok());
    }
}

#[test]
fn lines_of_text_are_refused_unless_their_size_is_given() {
    for text in [
        "3\n1\n2\n",
        "5 3 1 2\n",
        "hello\nworld\n",
        "id,name\r\n1,Zoë\r\n2,Łukasz\r\n3,Émile",
        &"1234567\n".repeat(2000),
        &"größer als ∞\n".repeat(2000),
    ] {
        for options in ["", "-t u8", "-t u32"] {
            assert_refused(options, &[text.as_bytes()], &["lines of text"]);
        }
        assert!(resolve("--record-size 1 -k 0:u8", &[text.as_bytes()]).is_ok());
    }
}

#[test]
fn honest_data_is_not_refused() {
    let digits: Vec<u8> = (0..5000).map(|i| (i % 14) as u8).collect();
    let labelled = [b"made by\nsome tool\n".repeat(300), vec![0; 100]].concat();
    for file in [
        &digits[..],
        &labelled,
        b"\n",
        b"A\n",
        b"\t\n\r\n\n\t",
        b"ACGT",
        &b"ACGT".repeat(99),
    ] {
        assert!(resolve("-t u8", &[file]).is_ok(), "{file:?}");
    }
    for value in 0..=u16::MAX {
        assert!(
            resolve("-t u16", &[&value.to_le_bytes().repeat(40)]).is_ok(),
            "{value}"
        );
    }
}

#[test]
fn a_magic_number_alone_is_not_refused() {
    for magic in [
        &GZIP[..3],
        b"\x28\xb5\x2f\xfd",
        b"PK\x03\x04",
        b"PAR1",
        b"BZh9",
    ] {
        for filler in [0, 0xff] {
            let mut file = magic.to_vec();
            file.resize(64, filler);
            assert!(resolve("", &[&file]).is_ok(), "{file:?}");
        }
    }
}

#[test]
fn tiny_random_shards_are_not_refused() {
    let mut rng = Rng::with_seed(1);
    for limit in [11, 100, 128, 255] {
        let mut shard = || (0..rng.usize(..24)).map(|_| rng.u8(..=limit)).collect();
        let shards: Vec<Vec<u8>> = (0..10_000).map(|_| shard()).collect();
        let shards: Vec<&[u8]> = shards.iter().map(Vec::as_slice).collect();
        resolve("-t u8", &shards).unwrap();
    }
}
