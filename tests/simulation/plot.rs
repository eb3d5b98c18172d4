//! What goes wrong in a story besides crashes, and what others do to its files between launches.

use std::path::{Path, PathBuf};

use qmsort::internals::checkpoint::{Manifest, decode, encode};

use crate::case::{LOCAL_DISKS, Setting, noise, pick};
use crate::disk::Disk;
use crate::site::{Launch, Rival, Site};
use crate::story::Story;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plot {
    OnlyCrashes,
    /// The power is also cut between launches.
    PowerCuts,
    FailingCalls,
    DamageBetweenLaunches,
    DamageDuringLaunches,
    TouchedInput,
    ChangingInput,
    /// An input is edited between launches, and keeps its length and its times.
    UnstampedEdits,
    NewerFormat,
    BlindRank,
    TwoJobs,
    /// Once the job has finished, the same command is run again.
    SecondSort,
    /// As `SecondSort`, after another file of its size has been moved to an input's name.
    SwappedInput,
    /// Every launch is asked to stop before it starts.
    AlwaysStopped,
    /// The runs lie on several local disks, which every launch has, under other ranks.
    SwappedDisks,
    /// Launches, and the survivors of a death, may lack some of those disks, or find them empty.
    LostDisks,
}

use Plot::*;

impl Plot {
    /// Each, and how often it is played.
    pub const WEIGHTS: [(Self, usize); 16] = [
        (OnlyCrashes, 4),
        (PowerCuts, 4),
        (FailingCalls, 6),
        (DamageBetweenLaunches, 4),
        (DamageDuringLaunches, 2),
        (TouchedInput, 2),
        (ChangingInput, 4),
        (UnstampedEdits, 1),
        (NewerFormat, 1),
        (BlindRank, 2),
        (TwoJobs, 4),
        (SecondSort, 2),
        (SwappedInput, 1),
        (AlwaysStopped, 1),
        (SwappedDisks, 2),
        (LostDisks, 3),
    ];

    /// Whether what a log holds stays good.
    pub fn keeps_commits(self) -> bool {
        !matches!(
            self,
            FailingCalls | DamageBetweenLaunches | DamageDuringLaunches | LostDisks
        ) && !self.has_other_jobs()
    }

    /// Whether the job may have streams, and the options that go beyond a sort.
    pub fn takes_any_form(self) -> bool {
        !(self.writes_input() || matches!(self, NewerFormat | TwoJobs))
    }

    pub fn has_other_jobs(self) -> bool {
        matches!(self, ChangingInput | UnstampedEdits | TwoJobs)
    }

    pub fn writes_input(self) -> bool {
        matches!(
            self,
            TouchedInput | ChangingInput | UnstampedEdits | SwappedInput
        )
    }
}

impl Story {
    /// Does to the files what the plot does between launches.
    pub fn meddle(&mut self, setting: Setting) {
        let Site {
            case,
            disk,
            random,
            inputs,
            flaw,
            ..
        } = &mut self.site;
        match self.plot {
            PowerCuts if random.u8(..4) > 0 => self.site.cut_power(),
            DamageBetweenLaunches => {
                for _ in 0..random.usize(1..4) {
                    let endings = [
                        ".runs", ".runs", ".part", ".part", ".log", ".log", "manifest",
                    ];
                    disk.damage(pick(random, &endings), random);
                }
                flaw.inspect(|flaw| flaw.hide_damage(disk));
            }
            ChangingInput if random.bool() => {
                let (input, inputs) = self.edited();
                let Site {
                    case, disk, random, ..
                } = &mut self.site;
                disk.replace(
                    &case.inputs[input],
                    &case.form.store(input, &inputs[input]),
                    random,
                );
                self.site.expect(inputs);
            }
            ChangingInput => disk.damage(".log", random),
            UnstampedEdits => self.edit_subtly(Disk::put),
            TouchedInput => disk.replace(&case.inputs[0], &inputs[0], random),
            LostDisks if random.bool() => disk.wipe(pick(random, &LOCAL_DISKS).as_ref()),
            NewerFormat => self.refuse_newer_format(setting),
            _ => {}
        }
    }

    /// Has `write` give the largest input a few other bytes, away from its start, middle and end if
    /// it is large: there a sample would show them.
    pub fn edit_subtly(&mut self, write: fn(&mut Disk, &Path, &[u8])) {
        let Site {
            case,
            disk,
            random,
            inputs,
            ..
        } = &mut self.site;
        let mut inputs = inputs.clone();
        let each = case.inputs.iter().zip(&mut inputs);
        let (path, bytes) = each.max_by_key(|(_, bytes)| bytes.len()).unwrap();
        for at in [bytes.len() * 3 / 10, bytes.len() * 7 / 10] {
            if let Some(byte) = bytes.get_mut(at) {
                *byte ^= random.u8(1..);
            }
        }
        write(disk, path, bytes);
        self.site.expect(inputs);
    }

    /// The inputs after one is flipped, cut, extended or only touched, and which that is.
    pub fn edited(&mut self) -> (usize, Vec<Vec<u8>>) {
        let mut inputs = self.site.inputs.clone();
        let Site { case, random, .. } = &mut self.site;
        let input = random.usize(..inputs.len());
        let (size_bytes, bytes) = (inputs[input].len(), &mut inputs[input]);
        let record_count = (size_bytes - case.prefix_bytes) / case.record_bytes;
        match random.u8(..6) {
            0 => bytes.truncate(size_bytes - random.usize(..=record_count) * case.record_bytes),
            1 => bytes.extend(noise(case.record_bytes, random)),
            2..5 if size_bytes > 0 => bytes[random.usize(..size_bytes)] ^= 1 << random.u8(..8),
            _ => {}
        }
        (input, inputs)
    }

    /// A job on the same input, or on another of the same size.
    pub fn rival(&mut self) -> Rival {
        let site = &mut self.site;
        let mut inputs = site.case.inputs.clone();
        if site.random.bool() && !site.case.is_in_place() {
            let mut contents = site.inputs.clone();
            contents[0] = noise(contents[0].len(), &mut site.random);
            inputs[0] = PathBuf::from("/in/rival");
            site.disk.put(&inputs[0], &contents[0]);
            site.own_files.insert(inputs[0].clone(), contents[0].len());
            site.audit.right.push(site.case.sorted(&contents));
        } else {
            site.audit.right.push(site.audit.right[0].clone());
        }
        Rival {
            inputs,
            setting: site.case.random_setting(&mut site.random),
            start: site.random.u64(..=self.ticks),
            has_locks: site.random.u8(..3) == 0,
        }
    }

    /// Shows a launch a manifest of the next format, which it must refuse and leave alone.
    fn refuse_newer_format(&mut self, setting: Setting) {
        let mut later = self.site.clone();
        let mut paths = later.disk.walk().into_keys();
        let Some(path) = paths.find(|path| path.ends_with("qm-manifest")) else {
            return;
        };
        // A power cut may take the manifest of a job of one chunk, which has no work to keep.
        let Some(mut manifest) = decode::<Manifest>(later.disk.get(&path).unwrap()).next() else {
            let all = later.disk.walk().into_keys();
            let mut beside = all.filter(|other| other.parent() == path.parent());
            return assert!(beside.all(|other| other.extension().is_none_or(|end| end != "runs")));
        };
        manifest.version += 1;
        later.disk.put(&path, &encode(&manifest));
        let before = later.disk.walk();
        let error = later.run(Launch::undisturbed(setting)).outcome.unwrap();
        assert!(error.unwrap_err().to_string().contains("newer qmsort"));
        let after = later.disk.walk();
        assert!((before.iter()).all(|(path, size_bytes)| after.get(path) == Some(size_bytes)));
    }
}
