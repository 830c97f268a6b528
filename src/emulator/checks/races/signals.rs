//! What an atomic or volatile request does to flags: a write publishes what its warp has fenced, and a read learns of it.

use super::Treatment;
use super::flags::{Flag, News};
use super::order::{BlockClock, History};
use crate::base::{AccessKind, Space};
use crate::emulator::arithmetic::Phase;
use crate::emulator::lanes::{Lanes, first};
use crate::emulator::run::{Request, Scene};

/// Calls `visit` with each warp, the address of each word that it touches, and the lanes that do.
pub fn for_each_word(request: &Request, mut visit: impl FnMut(usize, u64, Lanes)) {
    let words = if request.op.internal { 1 } else { request.op.bytes.div_ceil(4) };
    for (warp, mut lanes) in request.threads.parts() {
        let part = request.part(warp, lanes);
        while lanes != 0 {
            let address = part.address(first(lanes)) & !3;
            let alike = lanes & part.low.select(|low| low & !3 == address as u32);
            (0..words).for_each(|word| visit(warp, address + 4 * u64::from(word), alike));
            lanes &= !alike;
        }
    }
}

#[inline(always)]
pub fn pass_on(scene: &Scene, request: &Request, treatment: Treatment, history: &mut History, clock: &mut BlockClock) {
    // The block to which the flag belongs, if it is in shared memory.
    let (kind, owner) =
        (request.op.kind, (request.space != Space::Global).then_some(scene.block.shared_owner().1 as u32));
    if request.op.is_of_mbarrier() {
        return meet_at_mbarrier(scene, request, owner, history, clock);
    }
    if kind != AccessKind::Load && clock.may_have_fenced() {
        for_each_word(request, |warp, address, _| history.publish(clock, warp, address, owner));
    }
    // A poll also comes after the write that it has seen, whether or not that published anything.
    let observes = kind == AccessKind::Load && treatment.is_atomic();
    if observes || kind != AccessKind::Store && treatment != Treatment::Blind && history.flags.count > 0 {
        read(request, owner, observes, history, clock);
    }
}

#[inline(never)]
fn read(request: &Request, owner: Option<u32>, observes: bool, history: &History, clock: &mut BlockClock) {
    for_each_word(request, |warp, address, lanes| {
        let in_block = Flag { address, block: Some(clock.number) };
        let home = Flag { address, block: owner };
        for flag in [home].into_iter().chain(owner.is_none().then_some(in_block)) {
            let mut news = history.flags.news(flag).cloned();
            if observes && flag == home {
                news = Some(News { until: history.now(), ..news.unwrap_or_default() });
            }
            if let Some(news) = news {
                clock.read(warp, lanes, flag, &news, request.op.acquires || flag == in_block);
            }
        }
    });
}

#[inline(never)]
fn meet_at_mbarrier(
    scene: &Scene,
    request: &Request,
    owner: Option<u32>,
    history: &mut History,
    clock: &mut BlockClock,
) {
    for_each_word(request, |warp, address, lanes| {
        let (flag, mut bits) = (Flag { address, block: owner }, [0; 8]);
        scene.peek(0, request.space, address, &mut bits);
        let news = history.flags.completed(flag, Phase::from_bits(u64::from_le_bytes(bits)).parity);
        match request.op.kind {
            AccessKind::Load => clock.read(warp, lanes, flag, news, true),
            AccessKind::Atomic => history.publish(clock, warp, address, owner),
            AccessKind::Store => {}
        }
    });
}
