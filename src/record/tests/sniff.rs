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
    let tar = [&[0; 257][..], b"ustar  \0", &[0; 247]].concat();
    let parquet = [b"PAR1", &[7; 9000][..], b"\x10\0\0\0PAR1"].concat();
    for (file, name) in [
        (GZIP, "an archive inside"),
        (&zstd(b""), "an archive inside"),
        (&zstd(&[1; 300_000]), "an archive inside"),
        (
            &zstd::bulk::compress(&[1; 300], 3).unwrap(),
            "an archive inside",
        ),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"BZh91AY&SY", "bzip2"),
        (&zip, "zip"),
        (&tar, "tar"),
        (&parquet, "Parquet"),
    ] {
        for options in ["", "-t u8", "--record-size 1 -k 0:u8"] {
            assert_refused(options, &[&[0; 8], file], &["in1", name]);
            let message = resolve(options, &[file]).unwrap_err().to_string();
            assert!(
                !message.contains("--"),
                "no option gets its data out: {message}"
            );
        }
        assert!(resolve("-t u8 --skip 0", &[file]).is_ok());
        assert!(resolve("-t u8 --header 0", &[file]).is_ok());
    }
}

#[test]
fn lines_of_text_are_refused_in_any_layout() {
    for text in [
        "3\n1\n2\n",
        "5 3 1 2\n",
        "hello\nworld\n",
        "id,name\r\n1,Zoë\r\n2,Łukasz\r\n3,Émile",
        &"1234567\n".repeat(2000),
        &"größer als ∞\n".repeat(2000),
    ] {
        for options in [
            "",
            "-t u8",
            "-t u32",
            "-t bytes3",
            "--record-size 8 -k 0:u32 -k 4:u32",
        ] {
            assert_refused(options, &[text.as_bytes()], &["lines of text"]);
        }
        assert!(resolve("-t u8 --skip 0", &[text.as_bytes()]).is_ok());
    }
}

#[test]
fn text_is_refused_in_any_encoding() {
    let table = |row: &str| -> String { (0..900).map(|n| format!("{n},{row}\r\n")).collect() };
    let legacy =
        |encoding: &'static encoding_rs::Encoding, text: &str| encoding.encode(text).0.into_owned();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let poem = "Белеет парус одинокой в тумане моря голубом! Что ищет он в стране далёкой, что кинул он в краю родном?\n";
    let utf32 = "\u{feff}1\n2\n"
        .chars()
        .flat_map(|c| u32::from(c).to_le_bytes());
    for (file, name) in [
        (utf16(&table("Zoë"), u16::to_le_bytes), "UTF-16LE"),
        (utf16(&table("Zoë"), u16::to_be_bytes), "UTF-16BE"),
        (utf16("\u{feff}3\n1\n", u16::to_le_bytes), "UTF-16LE"),
        (
            utf16(
                &format!("\u{feff}{}", table("北京市海淀区中关村大街")),
                u16::to_be_bytes,
            ),
            "UTF-16BE",
        ),
        (utf32.collect(), "UTF-32LE"),
        (
            legacy(encoding_rs::WINDOWS_1252, &table("größer")),
            "lines of text",
        ),
        (
            legacy(
                encoding_rs::WINDOWS_1252,
                "id;name\n1;Zoë Müller\n2;Émile Durand\n3;Jörg Straub\n",
            ),
            "text",
        ),
        (
            legacy(encoding_rs::KOI8_R, &poem.repeat(9)),
            "lines of text",
        ),
        (
            legacy(encoding_rs::SHIFT_JIS, &table("東京都千代田区")),
            "lines of text",
        ),
        (table("17").replace("\r\n", " ").into_bytes(), "is text"),
    ] {
        for options in ["", "-t u8", "-t u16", "--record-size 8 -k 0:u32"] {
            assert_refused(options, &[&file], &[name]);
        }
    }
}

#[test]
fn text_is_sorted_as_strings_that_are_its_lines_or_where_it_has_none() {
    let lines: String = (0..2000)
        .map(|n| format!("{n:04} {:04}\r\n", n * 7 % 1000))
        .collect();
    for options in [
        "-t bytes11",
        "--record-size 11 -k 5:bytes4:desc -k 0:bytes4",
    ] {
        assert!(resolve(options, &[lines.as_bytes()]).is_ok());
    }
    for options in [
        "-t bytes22",
        "-t bytes10",
        "--record-size 11 -k 0:bytes4 -k 5:u32",
    ] {
        assert_refused(
            options,
            &[lines.as_bytes()],
            &["each of 11 bytes", "--record-size 11 --key 0:bytes11"],
        );
    }
    let uneven = lines
        .replacen("1990 ", "1990", 1)
        .replacen("1995 ", "1995  ", 1);
    assert_refused("-t bytes11", &[uneven.as_bytes()], &["lines of text, not"]);
    let unbroken = lines.replace("\r\n", " ");
    assert!(resolve("-t bytes10", &[unbroken.as_bytes()]).is_ok());
    assert_refused("-t u80", &[unbroken.as_bytes()], &["is text"]);
}

#[test]
fn numbers_that_are_printable_are_not_text() {
    let mut rng = Rng::with_seed(1);
    for (least, most) in [
        (32, 126),
        (32, 60),
        (44, 57),
        (40, 100),
        (128, 255),
        (33, 73),
    ] {
        let values: Vec<u8> = (0..6000).map(|_| rng.u8(least..=most)).collect();
        let wide: Vec<u8> = values.iter().flat_map(|&value| [value, 0]).collect();
        assert!(
            resolve("-t u8", &[&values]).is_ok() && resolve("-t u16", &[&wide]).is_ok(),
            "{least} to {most}"
        );
    }
    for (least, most) in [(0, 50_257), (10, 100), (65_000, 65_535)] {
        for _ in 0..300 {
            let file: Vec<u8> = (0..rng.usize(..3000))
                .flat_map(|_| rng.u16(least..most).to_le_bytes())
                .collect();
            assert!(resolve("-t u16", &[&file]).is_ok(), "{least} to {most}");
        }
    }
    let labels: Vec<u8> = (0..3000)
        .flat_map(|_| [[10, 50, 100][rng.usize(..3)], 0])
        .collect();
    assert!(resolve("-t u16", &[&labels]).is_ok());
}

#[test]
fn a_line_end_that_all_numbers_share_is_not_text() {
    let mut rng = Rng::with_seed(1);
    for count in 1..600 {
        let in_top_unit = (0..count).map(|_| 10 << 48 | rng.u64(..1 << 48));
        let counters = (0..count).map(|at| 0x7391_0ad4_e2b7_c520 + at);
        for words in [in_top_unit.collect::<Vec<_>>(), counters.collect()] {
            let file: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
            assert!(resolve("", &[&file]).is_ok(), "{file:x?}");
        }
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
