//! Real faults, interrupts and dead workers cost one message, and leave nothing behind.

use crate::support::processes::{self, eventually};
use crate::support::{Folder, Running, run};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::time::Duration;

const KERNELS: &str = r#"let all = kernels(`__constant__ int step;
    __global__ void bump(int* x) { x[threadIdx.x] += step; }
    __global__ void wild(int* x) { x[1LL << 40] = 1; }
    __global__ void doubt(int n) { assert(n > 0); }
    __global__ void spin(volatile int* flag) { while (!*flag) {} }`);
all.bump.set_symbol("step", 3);
let flag = zeros(1, "i32");
fn crash(all, flag) { launch(all.wild, 1, 1, [flag], #{check: false}); }
"#;

/// A prompt that is given one entry at a time.
struct Session {
    running: Running,
    folder: Folder,
}

impl Session {
    fn start() -> Self {
        Self::start_in(Folder::new())
    }

    fn start_in(folder: Folder) -> Self {
        let mut session = Self { running: folder.spawn(&["repl"]), folder };
        session.enter(KERNELS);
        session
    }

    fn id(&self) -> u32 {
        self.running.child.id()
    }

    /// What the entry printed.
    fn enter(&mut self, entry: &str) -> String {
        self.running.send(&format!("{entry}\nprint(\"<end>\");\n"));
        self.running.stdout.expect("<end>\n").trim_end_matches("<end>\n").trim().into()
    }

    /// Starts an endless kernel with `behind` queued after it, and then calls `stop`.
    fn spin_until(&mut self, behind: &str, stop: impl FnOnce(&Self)) {
        self.running.send(&format!("{{ print(\"<spinning>\"); all.spin<<<1, 1>>>(flag); {behind} }}\n"));
        self.running.stdout.expect("<spinning>\n");
        std::thread::sleep(Duration::from_millis(50));
        stop(self);
        self.enter("");
    }

    /// Presses Ctrl-C once the endless kernel is launched and `behind` has run, which must not wait for the device.
    fn interrupt_after(&mut self, behind: &str) {
        // Printing would wait too.
        self.spin_until(&format!("{behind} write_text(\"queued\", \"\");"), |session| {
            eventually("the work is queued", || session.folder.path().join("queued").exists());
            session.running.interrupt();
        });
    }
}

#[test]
fn everything_outlives_a_real_fault() {
    run(&format!(
        r#"{KERNELS} let kept = arange(3).compute(); let big = arange(5_000_000).compute();
        let graph = record(|| all.bump<<<1, 1>>>(kept));
        graph.replay();
        try {{ crash(all, flag); synchronize(); }} catch (e) {{ print([e.kind, e.kernel]); print(e.message.contains("test.rhai:8")); }}
        all.bump<<<1, 3>>>(kept);
        graph.replay();
        print([kept.to_array(), big[-1]]);"#
    ))
    .prints(&[r#"["device_fault", "wild"]"#, "true", "[[9, 4, 5], 4999999]"]);
}

#[test]
fn a_result_that_was_cut_off_is_lost_until_it_is_overwritten() {
    run(&format!(
        r#"{KERNELS} let a = arange(3).compute(); let before = (); let behind = ();
        (a + 1).compute();
        try {{ with_timeout(1, || {{ before = (a + 1).compute(); all.spin<<<1, 1>>>(flag); behind = (a + 2).compute(); }}); }}
        catch (e) {{ print(e.kind); }}
        for read in [|| behind.to_array(), || (behind + 1)[0], || sum(behind), || all.bump<<<1, 1>>>(behind), || {{ a += behind; }}] {{
            try {{ read.call(); print("read"); }} catch (e) {{ print(e.kind); }}
        }}
        behind.fill(7);
        print([a.to_array(), before.to_array(), behind.to_array()]);"#
    ))
    .prints(&["timeout", "lost", "lost", "lost", "lost", "lost", "[[0, 1, 2], [1, 2, 3], [7, 7, 7]]"]);
}

#[test]
fn arrays_that_were_still_pending_are_not_lost() {
    let mut session = Session::start();
    session.enter("let a = (); let b = ();");
    session.enter("{ a = arange(3) + 1; crash(all, flag); }");
    session.interrupt_after("b = a * 2;");
    assert_eq!(session.enter("print([a.to_array(), b.to_array()]);"), "[[1, 2, 3], [2, 4, 6]]");
}

#[test]
fn ctrl_c_names_the_launch_that_it_stopped() {
    let mut session = Session::start();
    session.interrupt_after("");
    session.running.stderr.expect("spin (launched at entry");
    assert_eq!(session.enter("print(gpu_add([1], [2])[0]);"), "3");
}

/// A child is in the terminal's process group for its first moments, so in a storm of Ctrl-C one signal finds it.
#[test]
fn a_stray_ctrl_c_ends_neither_the_worker_nor_a_compiler() {
    let mut session = Session::start();
    session.enter("print(flag[0]);");
    let children = processes::children(session.id());
    children.iter().for_each(|&child| processes::signal(child, rustix::process::Signal::INT));
    assert_eq!(session.enter("all.bump<<<1, 1>>>(flag); print(flag[0]);"), "3");
    assert!(children.into_iter().all(processes::is_running));
}

#[test]
fn running_out_of_memory_gives_the_sizes_and_frees_what_is_cached() {
    run(r#"let kept = gpu([7]);
        let total = mem_info().free;
        let hog = empty(total / 100 * 55, "u8").compute();
        try { empty(total / 100 * 60, "u8").compute(); } catch (e) { print([e.kind, e.message.contains("arrays use")]); }
        hog = ();
        print([empty(total / 100 * 60, "u8").compute().size > 0, kept[0]]);"#)
    .prints(&[r#"["out_of_memory", true]"#, "[true, 7]"]);
}

#[test]
fn an_idle_session_uses_no_cpu_and_hands_memory_back() {
    let mut session = Session::start();
    let held = processes::descriptors(session.id()).len();
    session.enter("let big = zeros(1 << 23);");
    let with_slab = processes::descriptors(session.id()).len();
    assert!(with_slab > held);
    session.enter("big = ();");
    eventually("the slab is given back", || processes::descriptors(session.id()).len() < with_slab);
    // The worker answers only once it has unmapped the slab, which takes a busy GPU's driver a while.
    session.enter("mem_info();");
    let ticks =
        || processes::children(session.id()).into_iter().chain([session.id()]).map(processes::cpu_ticks).sum::<u64>();
    let before = ticks();
    std::thread::sleep(Duration::from_millis(500));
    assert!(ticks() - before <= 2, "half a second cost {} ticks", ticks() - before);
}

const COUNTER: &str = r#"let all = kernels(`__device__ int n; __device__ int table[2] = {4, 5};
    __global__ void count(int* o) { *o = ++n + table[threadIdx.x]; }
    __global__ void spin(volatile int* go) { while (!*go) {} }`);
let o = zeros(1, "i32").compute();
"#;

#[test]
fn variables_that_kernels_wrote_outlive_a_restart() {
    run(&format!(
        r#"{COUNTER} let go = zeros(1, "i32");
        for round in 0..2 {{
            for i in 0..3 {{ all.count<<<1, 1>>>(o); }}
            try {{ with_timeout(0.2, || all.spin<<<1, 1>>>(go)); }} catch (e) {{ print(e.kind); }}
            print(all.count.symbol("n"));
        }}
        all.count<<<1, 1>>>(o);
        print(o[0]);"#
    ))
    .prints(&["timeout", "3", "timeout", "6", "11"]);
}

#[test]
fn a_variable_written_since_the_last_wait_is_lost_and_never_reset() {
    run(&format!(
        r#"{COUNTER} let go = zeros(1, "i32").compute();
        launch(all.spin, 1, 1, [ones(1, "i32")]);
        try {{ with_timeout(0.5, || {{ all.count<<<1, 1>>>(o); all.spin<<<1, 1>>>(go); }}); }}
        catch (e) {{ print(e.message.contains("variable n will raise")); }}
        try {{ all.count.symbol("n"); }} catch (e) {{ print(e.kind); }}
        try {{ all.count<<<1, 1>>>(o); }} catch (e) {{ print(e.kind, e.message.contains("set_symbol")); }}
        all.count.set_symbol("n", 10);
        all.count<<<1, 1>>>(o);
        print(o[0]);"#
    ))
    .prints(&["true", "lost", "lost true", "15"]);
}

#[test]
fn no_worker_outlives_a_killed_parent() {
    let mut session = Session::start();
    session.running.send("{ print(\"<spinning>\"); all.spin<<<1, 1>>>(flag); }\n");
    session.running.stdout.expect("<spinning>");
    let workers = processes::children(session.id());
    assert!(workers.contains(&processes::device_worker(session.id())));
    processes::kill(session.id());
    eventually("the workers end", || !workers.iter().any(|&worker| processes::is_running(worker)));
}

/// Memory is compared after a first 40,000. They queue behind a slow kernel, and so fill every buffer that is kept.
fn memory_stays_flat_over(launches: u32) {
    // With huge pages, each process grows by 2 MiB at a time of the allocator's choosing.
    let mut session = Session::start_in(Folder::new().env("MIMALLOC_ALLOW_THP", "0"));
    session.enter(
        r#"let dawdle = kernel("__global__ void k() { for (int i = 0; i < 500; i++) __nanosleep(1000000); }");"#,
    );
    let mut resident_after = |count: u32| {
        let work = format!(
            "let x = arange(1); for i in 0..{count} / 2 {{ if i == 99 {{ dawdle<<<1, 1>>>(); }} all.bump<<<1, 1>>>(x); x += 1; }}"
        );
        assert_eq!(session.enter(&format!("{{ {work} print(x[0]); }}")), (2 * count).to_string());
        [session.id(), processes::device_worker(session.id())].map(processes::resident_bytes).iter().sum::<u64>()
    };
    let (before, after) = (resident_after(40_000), resident_after(launches));
    assert!(after < before + (4 << 20), "{before} bytes grew to {after}");
}

#[test]
fn many_launches_leave_memory_flat() {
    memory_stays_flat_over(40_000);
}

#[test]
#[ignore = "slow on the emulator"]
fn a_million_launches_leave_memory_flat() {
    memory_stays_flat_over(1_000_000);
}

const ARRAYS: usize = 4;
const LENGTH: usize = 5;

/// Random work and mishaps, against a model of what each array must hold. Returns the number of mishaps.
fn weather(session: &mut Session, seed: u8, rounds: usize) -> usize {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut model = [[0; LENGTH]; ARRAYS];
    session.enter(&format!("let a = []; for i in 0..{ARRAYS} {{ a.push(zeros({LENGTH}, \"i32\")); }}"));
    let mut mishaps = 0;
    for round in 0..rounds {
        let mut below = |limit: usize| random.next_u32() as usize % limit;
        let (to, from, amount, event) = (below(ARRAYS), below(ARRAYS), below(100), below(9));
        let derive = format!("a[{to}] = (a[{from}] + {amount}).compute();");
        let (earlier, derived) = (model[to], model[from].map(|value| value + amount));
        match event {
            0 => drop(session.enter(&derive)),
            1 => drop(session.enter(&format!("all.bump<<<1, {LENGTH}>>>(a[{to}]);"))),
            2 => drop(session.enter(&format!("all.bump<<<1, 64>>>(a[{to}][..2]);"))),
            3 | 4 => drop(session.enter(&format!("{{ all.doubt<<<1, 1>>>(0); {derive} }}"))),
            5 => drop(session.enter(&format!("{{ crash(all, flag); {derive} }}"))),
            6 => session.spin_until(&derive, |session| session.running.interrupt()),
            7 => session.spin_until(&derive, |session| processes::kill(processes::device_worker(session.id()))),
            _ => {
                processes::kill(processes::device_worker(session.id()));
                session.enter(&derive);
            }
        }
        mishaps += usize::from(event >= 2);
        match event {
            1 => model[to].iter_mut().for_each(|value| *value += 3),
            2 => model[to][..2].iter_mut().for_each(|value| *value += 3),
            _ => model[to] = derived,
        }
        let seen = session.enter("for x in a { try { print(x.to_array()); } catch (e) { print(e.kind); } }");
        assert_eq!(seen.lines().count(), ARRAYS, "round {round}: {seen}");
        for (index, seen) in seen.lines().enumerate() {
            // Work behind a restart is lost, or was refused before it was assigned. It is never wrong.
            let was_cut_off = index == to && event >= 5 && (seen == "lost" || seen == format!("{earlier:?}"));
            if was_cut_off {
                model[to] = earlier;
                session.enter(&format!("a[{to}] = gpu({earlier:?});"));
            } else {
                assert_eq!(seen, format!("{:?}", model[index]), "round {round}, event {event}, array {index}");
            }
        }
    }
    mishaps
}

#[test]
fn random_mishaps_never_leave_a_wrong_value() {
    assert!(weather(&mut Session::start(), 1, 40) > 20);
}

#[test]
#[ignore = "takes about a minute on a GPU"]
fn two_hundred_mishaps_leak_nothing() {
    let mut session = Session::start();
    let holdings = |session: &mut Session| {
        let free: u64 = session.enter("print(mem_info().free);").parse().unwrap();
        (processes::descriptors(session.id()).len(), processes::resident_bytes(session.id()), free)
    };
    weather(&mut session, 2, 20);
    let before = holdings(&mut session);
    assert!(weather(&mut session, 3, 270) >= 200);
    let after = holdings(&mut session);
    assert!(
        after.0 <= before.0 && after.1 < before.1 + (8 << 20) && after.2 + (8 << 20) > before.2,
        "{before:?} {after:?}"
    );
}
