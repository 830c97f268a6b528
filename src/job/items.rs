//! Sharing out a list of items. A task first takes every n-th, and then whatever the others have not reached.

use super::folder::Folder;
use super::heartbeat::{Loss, node_name};
use super::{Job, parted};
use crate::base::Error;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

pub(super) const ROUND: &str = "round-";
pub(super) const RESULT: &str = "result-";
const CLAIM: &str = "claim-";

impl Job {
    /// Has each of `count` items worked on by one task, and gives every task all results in order, as they come.
    ///
    /// `key` stands for the items, and must be the same for all tasks. An error of `work` is the end of the job, while
    /// one of `take` only ends this call. After a result that `take` is known to refuse, this task works no more.
    pub fn share<T: Serialize + DeserializeOwned, E: From<Error>>(
        &self,
        (purpose, key): (&str, blake3::Hash),
        count: usize,
        mut work: impl FnMut(usize) -> Result<T, E>,
        is_refused: impl Fn(&T) -> bool,
        mut take: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let name = format!("{ROUND}{}-{}", self.meetings.load(Relaxed), &key.to_hex()[..32]);
        let round = self.folder.within(&name);
        self.meet(purpose, *key.as_bytes(), |keys| match keys.iter().position(|theirs| *theirs != keys[0]) {
            Some(task) => Err(parted(format!("task {task} has other items for {purpose} than task 0"))),
            None => self.folder.check(std::fs::create_dir(&round.path)),
        })?;
        *self.round.lock() = Some((round.clone(), purpose.into()));
        let own = (self.seat.task..count).step_by(self.seat.tasks);
        let left_over = std::iter::once_with(|| unclaimed(&round, count)).flatten();
        let (result, mut taken) = (|item: usize| format!("{RESULT}{item}"), 0);
        for item in own.chain(left_over) {
            self.interrupt.check()?;
            if !round.claim(&format!("{CLAIM}{item}"), self.seat.task)? {
                continue;
            }
            let stopped = |()| Loss::of(self.seat.task, &node_name(), "was stopped").announce(&self.folder);
            let unfinished = scopeguard::guard((), stopped);
            let earlier = self.earlier.iter().find_map(|run| run.within(&name).get(&result(item)).ok().flatten());
            let done: T = earlier.map_or_else(|| self.alone(|| work(item)), Ok)?;
            self.dependencies.lock().publish(&self.folder, self.seat.task)?;
            round.put(&result(item), &done)?;
            scopeguard::ScopeGuard::into_inner(unfinished);
            if is_refused(&done) {
                break;
            }
            while let Some(done) = round.get(&result(taken))? {
                taken += 1;
                take(done)?;
            }
        }
        (taken..count).try_for_each(|item| take(self.wait_for(|| round.get(&result(item)))?))
    }

    /// The item that a task has left unfinished, in words. It may be what killed it.
    pub(super) fn unfinished_item_of(&self, task: usize) -> Option<String> {
        let (round, purpose) = self.round.lock().clone()?;
        let finished: HashSet<String> = round.list(RESULT).into_iter().collect();
        let mut open = round.list(CLAIM).into_iter().filter(|item| !finished.contains(item));
        let item = open.find(|item| round.get(&format!("{CLAIM}{item}")) == Ok(Some(task)))?;
        Some(format!("it had item {item} of {purpose}"))
    }

    fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let _end = scopeguard::guard(self.is_in_item.swap(true, Relaxed), |was| self.is_in_item.store(was, Relaxed));
        work()
    }
}

fn unclaimed(round: &Folder, count: usize) -> impl Iterator<Item = usize> + use<> {
    let claimed: HashSet<usize> = round.list(CLAIM).iter().filter_map(|number| number.parse().ok()).collect();
    (0..count).filter(move |item| !claimed.contains(item))
}
