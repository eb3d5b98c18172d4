//! The sink that becomes the output: a file, or a folder of them, in which each record has a fixed
//! place. A journal says which of its bytes are safe.

use std::ops::Range;

use super::folder::FolderFiles;
use super::pages::Pages;
use super::parts::{Part, listing};
use super::placement::{Draft, Placement};
use super::scatter::Scatter;
use super::share::ShareWriter;
use super::{Cuts, Product, Share, Sink, Supply};
use crate::checkpoint::{Checkpoint, gaps};
use crate::cluster::Rank;
use crate::error::{Context, Error, Result};
use crate::plan::Plan;
use crate::record::{Form, Header};
use crate::storage::{Access, File, Store};

/// Its offsets are bytes: for a table, those of its records in one piece.
pub struct Output<'a> {
    pub(super) plan: &'a Plan<'a>,
    pub(super) pages: Pages,
    placement: Placement,
    /// Empty without `--parts`.
    parts: Vec<Part>,
}

impl<'a> Output<'a> {
    pub fn new(plan: &'a Plan, record_count: u64, parts: Vec<Part>) -> Self {
        let counts = parts.iter().map(|part| part.record_count);
        let counts = counts.chain(parts.is_empty().then_some(record_count));
        let (reading, page_bytes) = (plan.reading(), plan.launch.grain.page_bytes);
        let pages = Pages::new(reading, counts, page_bytes);
        let placement = match reading.scattered() {
            Some(table) if matches!(table.form, Form::Snapshot { .. }) => Placement::default(),
            Some(table) => Placement::of_arrays(table, record_count, page_bytes),
            None => Placement::of_records(
                &pages,
                !parts.is_empty(),
                matches!(reading.header, Header::Npy(_)),
            ),
        };
        Self {
            plan,
            pages,
            placement,
            parts,
        }
    }

    /// The bytes that a journal can vouch for. No checksum covers the input's header or trailer, so
    /// the pages that have the output's are always written again.
    pub(super) fn journalled(&self) -> Range<u64> {
        let (page_bytes, pages) = (self.plan.launch.grain.page_bytes as u64, &self.pages);
        let mut end = pages.offset_of(pages.record_count());
        if end < pages.size_bytes() {
            end -= end % page_bytes;
        }
        pages.header_bytes.next_multiple_of(page_bytes)..end
    }

    fn folder(&self, checkpoint: &Checkpoint) -> Option<FolderFiles> {
        let members = self.placement.members.clone()?;
        Some(FolderFiles::new(
            &self.plan.launch.storage,
            checkpoint.unfinished(),
            members,
        ))
    }

    /// Its records, each in one piece.
    fn open_records(&self, checkpoint: &Checkpoint, access: Access) -> Result<Box<dyn Store>> {
        let files = self.open(checkpoint, access)?;
        let Some(table) = self.plan.reading().scattered() else {
            return Ok(files);
        };
        Ok(Box::new(Scatter::new(
            files,
            (table, &self.placement.starts),
            self.record_count(),
            self.plan,
        )?))
    }

    /// Its bytes as they lie on disk.
    fn open(&self, checkpoint: &Checkpoint, access: Access) -> Result<Box<dyn Store>> {
        Ok(match self.folder(checkpoint) {
            Some(files) => Box::new(files),
            None => Box::new(File::open(
                &self.plan.launch.storage,
                checkpoint.unfinished(),
                access,
            )?),
        })
    }

    /// Gives it the access of what it replaces, durably.
    fn seal(&self, checkpoint: &Checkpoint) -> Result<()> {
        let output = checkpoint.place().output();
        if let Some(files) = self.folder(checkpoint) {
            let listed = self
                .placement
                .members
                .as_ref()
                .filter(|_| !self.parts.is_empty());
            return files.seal(listed.map(|it| listing(&self.parts, it)), output);
        }
        let file = self.open(checkpoint, Access::Write)?;
        // A filesystem without modes refuses this, and then there is nothing to keep.
        self.plan
            .launch
            .storage
            .inherit_access(checkpoint.unfinished(), output)
            .ok();
        file.sync()
    }

    fn check_lengths(&self, checkpoint: &Checkpoint) -> Result<()> {
        let sizes = match self.folder(checkpoint) {
            Some(files) => files.sizes().collect(),
            None => vec![(
                checkpoint.unfinished().to_owned(),
                self.placement.size_bytes,
            )],
        };
        sizes.into_iter().try_for_each(|(path, size_bytes)| {
            let stat = self
                .plan
                .launch
                .storage
                .stat(&path)
                .cannot("examine", &path)?;
            (stat.size_bytes == size_bytes).ok_or_else(|| {
                let cause = format!("another program changed the length of {}", path.display());
                Error::failed(cause).advise("run the same command again")
            })
        })
    }
}

impl Sink for Output<'_> {
    fn missing(&self, checkpoint: &Checkpoint) -> Vec<Range<u64>> {
        let Range { start, end } = self.journalled();
        let written = checkpoint.saved.journal.iter().map(|it| &it.written.bytes);
        let vouched = written.map(|it| it.start.max(start)..it.end.min(end));
        gaps(vouched, self.pages.size_bytes())
    }

    /// Between pages, so that no two nodes write one.
    fn cuts(&self) -> Cuts {
        Cuts::Every(self.plan.launch.grain.page_bytes as u64)
    }

    fn reduces(&self) -> bool {
        self.plan.output_grows()
    }

    fn offset_of(&self, row: u64) -> u64 {
        self.pages.offset_of(row)
    }

    fn rows_in(&self, span: &Range<u64>) -> Range<u64> {
        self.pages.ended_by(span.start)..self.pages.begun_by(span.end)
    }

    fn write(
        &mut self,
        shares: &[Share],
        supply: &mut Supply,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<()> {
        let (plan, grows) = (self.plan, self.reduces());
        let size_bytes = if grows { 0 } else { self.placement.size_bytes };
        let open = || self.open_records(checkpoint, Access::Write);
        rank.lead(|| {
            let files = self.open(checkpoint, Access::Write)?;
            files.resize(size_bytes)?;
            files.reserve(0..size_bytes);
            self.placement.write_headers(&*files)
        })?;
        if self.placement.members.is_some() {
            plan.launch.storage.refresh();
        }
        let ahead_bytes = if grows { plan.ahead_bytes(rank) } else { 0 };
        let mut writer = checkpoint.writer(open()?, ahead_bytes, &plan.frames);
        let mut end = 0;
        for share in shares {
            let mut part = ShareWriter::new(self, checkpoint.output_id(), &mut writer, share);
            rank.work(|| part.begin())?;
            supply(share, &mut |rows, _| part.push_rows(rows), rank)?;
            end = rank.work(|| part.end())?;
        }
        rank.work(|| writer.finish())?;
        if let (Header::Npy(npy), true) = (&plan.reading().header, grows) {
            rank.work(|| open()?.write_at(&npy.render(end), 0))?;
        }
        if grows {
            *self = Self::new(plan, end, Vec::new());
        }
        Ok(())
    }
}

impl Product for Output<'_> {
    fn record_count(&self) -> u64 {
        self.pages.record_count()
    }

    fn try_length(&self, checkpoint: &Checkpoint, rank: &mut Rank) -> Result<()> {
        let format = &self.plan.launch.job.format;
        if checkpoint.attempt.number > 0
            || format.mode.reduces()
            || format.parts.is_some()
            || format.columns
        {
            return Ok(());
        }
        rank.lead(|| {
            let file = self.open(checkpoint, Access::Write)?;
            file.resize(self.pages.size_bytes())
                .and_then(|()| file.resize(0))
        })
    }

    fn lay_out(&mut self, checkpoint: &mut Checkpoint, rank: &mut Rank) -> Result<()> {
        let (launch, record_count) = (self.plan.launch, self.record_count());
        let Some(table) = self.plan.reading().scattered() else {
            return Ok(());
        };
        let Form::Snapshot { group } = &table.form else {
            return Ok(());
        };
        let measure = |checkpoint: &Checkpoint, is_new: bool| {
            let draft = Draft {
                launch,
                path: checkpoint.unfinished(),
                table,
                group,
                record_count,
            };
            is_new.then(|| draft.lay_out()).transpose()?;
            draft.measure()
        };
        let is_begun = !checkpoint.saved.journal.is_empty();
        let measures =
            match rank.lead(|| Ok(is_begun.then(|| measure(checkpoint, false).ok()).flatten()))? {
                Some(kept) => kept,
                None => {
                    checkpoint.discard_output(rank)?;
                    launch.storage.refresh();
                    rank.lead(|| measure(checkpoint, true))?
                }
            };
        self.placement = Placement::of_snapshot(measures);
        Ok(())
    }

    fn publish(&self, checkpoint: Checkpoint, rank: &mut Rank) -> Result<()> {
        checkpoint.read_back(
            || self.open_records(&checkpoint, Access::Stream),
            &self.plan.frames,
            rank,
        )?;
        let counts = (self.plan.reading().record_count, self.record_count());
        checkpoint.finish(
            counts,
            |it| self.seal(it),
            |it| self.check_lengths(it),
            rank,
        )
    }
}
