//! How much work an attempt has left.

use super::{Plan, Route};
use crate::checkpoint::Saved;
use crate::job::Event;
use crate::source::Kind;

impl Plan<'_> {
    /// Tells the observer what is kept.
    pub fn announce(&self, saved: &Saved) {
        let (input_bytes, output_bytes) = (self.sorted_bytes(saved), saved.written_bytes());
        if input_bytes + output_bytes > 0 {
            self.launch.meter.tell(Event::Kept {
                input_bytes,
                output_bytes,
            });
        }
    }

    /// Tells the meter what is left. Nobody can guess that while a pipe is read.
    pub fn forecast(&self, saved: &Saved) {
        if self.windows.is_some() && self.source.survey.has(Kind::Pipe) {
            return;
        }
        let (layout, pass_bytes) = (self.layout(), self.pass_bytes());
        let (record_bytes, output_bytes) = (layout.record_bytes() as u64, saved.written_bytes());
        let sorting = match self.launch.job.format.merge && self.windows.is_none() {
            true => 0,
            false => pass_bytes - self.sorted_bytes(saved),
        };
        let merged_bytes = output_bytes / layout.output_record_bytes() as u64 * record_bytes;
        let rounds = round_bytes(self) * (self.cube.len() as u64 - 1);
        let reducing = pass_bytes * u64::from(self.route == Route::Reduce);
        let merging = pass_bytes.saturating_sub(merged_bytes);
        self.launch
            .meter
            .expect_only(sorting + rounds + reducing + merging);
    }

    fn sorted_bytes(&self, saved: &Saved) -> u64 {
        let counts = saved
            .runs
            .iter()
            .map(|run| self.source.count_in(&run.input));
        counts.sum::<u64>() * self.layout().record_bytes() as u64
    }
}

/// The work of a round. It moves packed blocks and decodes none, so it counts as half a pass.
pub fn round_bytes(plan: &Plan) -> u64 {
    plan.pass_bytes() / 2
}
