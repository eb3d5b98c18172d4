//! The listing of a folder of parts.

use std::ops::Range;

/// What one file is to hold.
pub struct Part {
    pub record_count: u64,
    /// The first value of the key in its first record and in its last, as JSON.
    pub keys: Option<[String; 2]>,
}

/// The JSON that lists `parts`, whose `files` have these names and bytes.
pub fn listing(parts: &[Part], files: &[(String, Range<u64>)]) -> String {
    let entry = |(Part { record_count, keys }, (file, bytes)): (&Part, &(String, Range<u64>))| {
        let [first, last] = keys.clone().unwrap_or(["null", "null"].map(String::from));
        let (keys, size_bytes) = (
            format!(r#""first": {first}, "last": {last}"#),
            bytes.end - bytes.start,
        );
        format!(
            r#"  {{"file": "{file}", "records": {record_count}, {keys}, "bytes": {size_bytes}}}"#
        )
    };
    let entries = Vec::from_iter(parts.iter().zip(files).map(entry));
    format!("[\n{}\n]\n", entries.join(",\n"))
}
