//! The prompt, through a real pseudo-terminal.

use crate::support::{Folder, Transcript};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::fs::File;
use std::io::Write;
use std::process::{Child, Command};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
/// What the editor writes as it starts to read, and as it hands an entry over.
const READING: &str = "\x1b[?2004h";
const RUNNING: &str = "\x1b[?2004l";

struct Terminal {
    keyboard: File,
    screen: Transcript,
    child: Child,
}

impl Terminal {
    /// Returns at the first prompt. The history is kept in `folder`.
    fn open(folder: &Folder, colour: bool) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let device = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        // `setsid --ctty` makes it the controlling terminal, so that Ctrl-C becomes a signal.
        let child = Command::new("setsid")
            .arg("--ctty")
            .arg(crate::support::binary())
            .current_dir(folder.path())
            .envs([("TERM", "xterm"), ("NO_COLOR", if colour { "" } else { "1" })])
            .env("XDG_STATE_HOME", folder.path())
            .stdin(device())
            .stdout(device())
            .stderr(device())
            .spawn()
            .unwrap();
        let mut terminal = Self { screen: Transcript::of(keyboard.try_clone().unwrap()), keyboard, child };
        terminal.screen.expect(">>> ");
        terminal
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Types `keys` and Enter, and returns what the entry printed.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"));
        self.screen.expect(RUNNING);
        self.screen.expect(READING).trim_end_matches(READING).trim().replace('\r', "")
    }

    fn leave(mut self, keys: &str) -> Option<i32> {
        self.press(keys);
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn entries_span_lines_and_errors_end_nothing() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, false);
    assert_eq!(terminal.enter("fn f(x) {\r\tx + 1\r}"), "");
    assert!(terminal.enter("g(1)").starts_with("error: there is no function `g`"));
    assert!(terminal.enter("f((1)\r\r\r").starts_with("error"));
    assert_eq!(terminal.enter("f(41)"), "42");
    terminal.enter("__global__ void k(int* x) {\r#pragma unroll\rfor (int i = 0; i < 2; i++) x[i] = 3;\r}");
    assert_eq!(terminal.enter("let x = gpu([0, 0]); k<<<1, 1>>>(x); x[1]"), "3");
    assert_eq!(terminal.leave(CTRL_D), Some(0));
}

#[test]
fn a_pasted_program_runs_and_defines_its_kernels() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, false);
    let program = "#include <cstdio>\r#include <vector>\r\r__global__ void twice(int* x) {\r\tx[threadIdx.x] *= 2;\r}\r\r\
                   int main() {\r\tstd::vector<int> v(7);\r\tprintf(\"%d\\n\", 6 * (int)v.size());\r}\r";
    assert!(terminal.enter(&format!("\x1b[200~{program}\x1b[201~")).ends_with("42"));
    assert_eq!(terminal.enter("let a = gpu([1, 2]); twice<<<1, 2>>>(a); a"), "[2, 4]  i32[2]");
}

#[test]
fn tab_completes_functions_variables_members_paths_and_commands() {
    let folder = Folder::new().file("scripts/answer.rhai", "42");
    let mut terminal = Terminal::open(&folder, false);
    terminal.enter("let measured = arange(3); let options = #{verbose: 7};");
    assert_eq!(terminal.enter("gpu_ad\t([1], [2])"), "[3]  i32[1]");
    assert_eq!(terminal.enter("measur\t.dty\t"), "\"i32\"");
    assert_eq!(terminal.enter("opt\t.v\t"), "7");
    terminal.enter("__global__ void k() {}");
    assert_eq!(terminal.enter("k.n\t"), "\"k\"");
    assert_eq!(terminal.enter("read_text(\"scr\ta\t\")"), "\"42\"");
    assert_eq!(terminal.enter(":lo\t scr\t\t"), "42");
}

#[test]
fn history_lasts_from_one_session_to_the_next() {
    let folder = Folder::new();
    let mut first = Terminal::open(&folder, false);
    assert_eq!(first.enter("[6 *\r7]"), "[42]");
    assert_eq!(first.leave("exit(5)\r"), Some(5));
    assert_eq!(Terminal::open(&folder, false).enter(&UP.repeat(2)), "[42]");
}

#[test]
fn typing_is_coloured() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, true);
    terminal.press("let x = \"text\"");
    terminal.screen.expect("\x1b[35mlet\x1b[0m x = \x1b[32m\"text\"\x1b[0m");
}

#[test]
fn ctrl_c_drops_the_line_or_stops_the_work() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, false);
    terminal.enter("__global__ void spin(volatile int* flag) { while (!*flag) {} }");
    terminal.enter("let kept = gpu([1, 2]); let flag = zeros(1, \"i32\");");
    terminal.press(&format!("half a line{CTRL_C}"));
    terminal.screen.expect(READING);
    for endless in ["loop { }", "spin<<<1, 1>>>(flag)"] {
        terminal.press(&format!("print(1000 + 1); {endless}\r"));
        terminal.screen.expect("1001");
        std::thread::sleep(std::time::Duration::from_millis(200));
        terminal.press(CTRL_C);
        assert!(terminal.screen.expect(READING).contains("error: interrupted"));
        assert_eq!(terminal.enter("kept + kept"), "[2, 4]  i32[2]");
    }
    assert_eq!(terminal.leave(":quit\r"), Some(0));
}
