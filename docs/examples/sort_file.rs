//! Sorts a file of plain values through the library: `sort_file TYPE INPUT OUTPUT`.

use std::env;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, value_type, input, output] = Vec::from_iter(env::args())
        .try_into()
        .map_err(|_| "usage: sort_file TYPE INPUT OUTPUT")?;
    let mut job = qmsort::Job::new([input], output);
    job.format.value_type = Some(value_type.parse()?);
    let report = qmsort::sort(&job)?;
    println!(
        "sorted {} records in {:.2} s",
        report.records, report.seconds
    );
    Ok(())
}
