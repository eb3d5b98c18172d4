//! Gathers what the ranks did, and writes the report and the trace.

use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::history::History;
use crate::checkpoint::Place;
use crate::cluster::Rank;
use crate::error::{Context, Error, Result};
use crate::job::{RankReport, Report};
use crate::launch::Launch;
use crate::plan::Plan;
use crate::record::Table;

/// What the clean-up and the report need to know of a job whose output is in place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Published {
    pub place: Place,
    records: u64,
    input_bytes: u64,
    output_records: u64,
    reading: String,
    columns: Vec<String>,
    assumed: bool,
    is_cut_short: bool,
}

impl Published {
    /// `counts` are the records in the input and in the output.
    pub fn new(plan: &Plan, place: Place, (records, output_records): (u64, u64)) -> Self {
        let (reading, survey) = (plan.reading(), &plan.source.survey);
        Self {
            place,
            records,
            input_bytes: match survey.has_streams() {
                true => records * reading.layout.record_bytes() as u64,
                false => survey.sample.sizes.iter().sum(),
            },
            output_records,
            reading: reading.description.clone(),
            columns: reading.table.as_ref().map_or_default(Table::names),
            assumed: reading.assumed,
            is_cut_short: false,
        }
    }

    /// The same if the reader of stdout leaves.
    pub fn cut_short(plan: &Plan, place: Place) -> Self {
        Self {
            is_cut_short: true,
            ..Self::new(plan, place, (plan.reading().record_count, 0))
        }
    }

    /// The same for an output that an earlier attempt has published. Format 1 notes no `counts`.
    pub fn find(plan: &Plan, place: Place, counts: Option<(u64, u64)>) -> Result<Self> {
        let (reading, output) = (plan.reading(), place.output());
        if let Some(counts) = counts {
            return Ok(Self::new(plan, place, counts));
        }
        let stat = plan.launch.storage.stat(output).cannot("examine", output)?;
        let data_bytes = stat.size_bytes - reading.header.len_bytes() - reading.trailer_bytes;
        let count = data_bytes / reading.layout.output_record_bytes() as u64;
        Ok(Self::new(plan, place, (reading.record_count, count)))
    }
}

/// The report of a job that `began` then, the same on every rank.
pub fn report(
    launch: &Launch,
    history: &History,
    published: Published,
    began: Instant,
    rank: &mut Rank,
) -> Result<Report> {
    let own = RankReport {
        rank: rank.id(),
        bytes_sent: rank.post.sent_bytes(),
        ..launch.meter.report()
    };
    let report = rank.gather(vec![own])?.map(|per_rank| Report {
        records: published.records,
        input_bytes: published.input_bytes,
        output_records: published.output_records,
        reading: published.reading,
        columns: published.columns,
        assumed: published.assumed,
        ranks: per_rank.len(),
        rounds: history.rounds,
        seconds: began.elapsed().as_secs_f64(),
        cut_short: published.is_cut_short,
        resumed: history.resumed,
        input_bytes_sorted: per_rank.iter().map(|rank| rank.input_bytes_sorted).sum(),
        failures: history.failures,
        checkpoint_bytes: per_rank.iter().map(|rank| rank.checkpoint_bytes).sum(),
        stages: launch.meter.stages(),
        per_rank,
    });
    if let Some(report) = &report {
        save(launch, &launch.job.trace, || report.to_trace())?;
        save(launch, &launch.job.report, || report.to_json())?;
    }
    rank.broadcast(report)
}

fn save(launch: &Launch, path: &Option<PathBuf>, text: impl Fn() -> String) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let written = launch.storage.write_text(path, &(text() + "\n"));
    let (output, path) = (launch.job.output.display(), path.display());
    written.map_err(|cause| {
        let news = format!("{output} is sorted and in place");
        Error::failed(format!("{news}, but {path} could not be written: {cause}"))
            .advise("use the output as it is; next time, name another file")
    })
}
