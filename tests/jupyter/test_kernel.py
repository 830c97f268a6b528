"""The kernel as a client sees it."""

import json
import subprocess
import sys
import time

import psutil
import pytest
import zmq
from client import PATIENCE
from jupyter_client.session import Session

SPIN = "__global__ void spin(volatile int* flag) { while (!*flag) {} }"


def wait_until_gone(processes):
    deadline = time.monotonic() + 10
    for process in processes:
        try:
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"{process} lives on"
                time.sleep(0.02)
        except psutil.NoSuchProcess:
            pass


def test_device_printf_lands_in_its_cell(kernel):
    assert kernel.value('%%cuda\n__global__ void say(int n) { printf("n=%d\\n", n); }') == "say(int n)"
    assert "".join(kernel.printed('print("a"); say<<<1, 1>>>(1); print("b"); say<<<1, 1>>>(2);')) == "a\nn=1\nb\nn=2\n"


def test_a_flood_of_output_comes_up_to_the_cap_in_few_messages(kernel):
    pieces = kernel.printed("for i in 0..200000 { print(i) }")
    assert "".join(pieces).split() == [str(i) for i in range(20000)]
    assert len(pieces) < 1000


def test_errors_show_the_source_line(kernel):
    reply, outputs = kernel.run("%%cuda\n__global__ void k(int* x) {\n  x[0] = missing;\n}")
    assert (reply["status"], reply["ename"]) == ("error", "compile")
    assert "3 |   x[0] = missing;" in outputs["error"][0]["traceback"]
    assert "2 | nope(x)" in kernel.run("let x = 1;\nnope(x)")[0]["traceback"]


def test_cells_behind_a_failed_one_do_not_run(kernel):
    for code in ("sleep(0.5); nope", "let ran = true;"):
        kernel.client.execute(code)
    assert kernel.reply()["status"] == "error"
    assert kernel.reply() == {"status": "aborted"}
    assert kernel.value('is_def_var("ran")') == "false"


def test_cells_behind_a_stopped_tuning_do_not_run(kernel):
    kernel.client.execute('tune(#{n: 0..1000}, |c| { eprint("trying"); sleep(0.05) });')
    kernel.client.execute("let ran = true;")
    kernel.wait_for_output("trying")
    kernel.manager.interrupt_kernel()
    assert [kernel.reply()["status"] for _ in range(2)] == ["ok", "aborted"]


def test_exit_ends_the_kernel(kernel):
    _, outputs = kernel.run("exit()")
    assert "the kernel has ended" in outputs["stream"][0]["text"]
    assert kernel.manager.provisioner.process.wait(PATIENCE) == 0


def test_a_cell_s_output_is_capped_and_the_next_starts_afresh(kernel):
    _, outputs = kernel.run('let line = ""; line.pad(999, "é"); for i in 0..5000 { print(line) } eprint("last")')
    shown = {
        name: "".join(it["text"] for it in outputs["stream"] if it["name"] == name) for name in ("stdout", "stderr")
    }
    assert 2**20 - 2 <= len(shown["stdout"].encode()) <= 2**20
    assert shown["stderr"].count("20000 lines or 1 MiB") == 1 and shown["stderr"].endswith("last\n")
    assert kernel.printed("print(1)") == ["1\n"]


def test_a_silent_cell_shows_nothing_and_does_not_count(kernel):
    reply, outputs = kernel.run("print(1); 2", silent=True)
    assert (reply["execution_count"], set(outputs)) == (0, {"status"})


def test_values_show_as_tables_and_text_stays_text(kernel):
    kernel.run("__global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }")
    kernel.run("let x = ones(32); let y = zeros(32); let work = || copy<<<1, 32>>>(x, y);")
    for code in ("eye(3)", "device_info()", "devices()", "bench(work)", "[bench(work)]", "traffic(work)"):
        assert kernel.value(code, "text/html").startswith("<table>")
    assert "<tr><td>[999]</td><td>999000</td>" in kernel.value("arange(1000000).reshape([1000, 1000])", "text/html")
    assert "<tr><td>[10]</td><td>10</td><td>11</td></tr>" in kernel.value("arange(12)", "text/html")
    for code in ('#{"<b>": "<b>"}', 'bench(work, #{name: "<b>"})'):
        html = kernel.value(code, "text/html")
        assert "&lt;b&gt;" in html and html.count("<b>") == html.count("</b>")


def test_completion_and_inspection_count_characters(kernel):
    kernel.run("let values = arange(3);")
    completion = kernel.client.complete('"é😀"; values.dty + 1', 16, reply=True, timeout=PATIENCE)["content"]
    assert (completion["matches"], completion["cursor_start"], completion["cursor_end"]) == (["dtype"], 13, 16)
    for code, text in (("values", "i32[3]"), ("zeros([2, 3], ", "zeros(shape")):
        assert text in kernel.client.inspect(code, reply=True, timeout=PATIENCE)["content"]["data"]["text/plain"]


@pytest.mark.parametrize("endless", ["loop { }", "spin<<<1, 1>>>(flag)"])
def test_arrays_survive_an_interrupt(kernel, endless):
    kernel.run(SPIN)
    kernel.run('let kept = gpu([1, 2]); let flag = zeros(1, "i32");')
    kernel.client.execute(f'print("started"); {endless}')
    kernel.wait_for_output("started")
    time.sleep(0.3)
    kernel.manager.interrupt_kernel()
    assert kernel.reply()["ename"] == "interrupted"
    assert kernel.value("kept + kept") == "[2, 4]  i32[2]"


def test_restart_forgets_and_shutdown_leaves_no_process(kernel):
    kernel.run("let old = gpu([1]);")
    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(timeout=PATIENCE)
    assert kernel.value('gpu([1]); is_def_var("old")') == "false"
    process = kernel.manager.provisioner.process
    family = psutil.Process(process.pid).children(recursive=True)
    kernel.client.execute("loop { }")
    kernel.client.shutdown()
    assert process.wait(PATIENCE) == 0
    wait_until_gone(family)


def test_the_kernel_ends_with_its_jupyter():
    start = "from jupyter_client.manager import start_new_kernel as s; k = s(kernel_name='rhai-cuda'); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", start], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jupyter:
        jupyter.stdout.readline()
        family = psutil.Process(jupyter.pid).children(recursive=True)
        jupyter.kill()
    assert family
    wait_until_gone(family)


def test_messages_with_a_bad_signature_are_ignored(kernel):
    socket = kernel.manager.connect_shell()
    for key in (b"wrong", b""):
        Session(key=key).send(socket, "execute_request", {"code": "let forged = 1;", "silent": False})
    socket.send_multipart([b"no", b"message"])
    assert socket.poll(500) == 0
    socket.close()
    assert kernel.value('is_def_var("forged")') == "false"


def test_the_heartbeat_echoes_while_a_cell_runs(kernel):
    kernel.client.execute("loop { }")
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(f"tcp://127.0.0.1:{kernel.manager.hb_port}")
        socket.send(b"beat")
        assert socket.poll(5000) and socket.recv() == b"beat"


def test_only_loopback_addresses_are_served(binary, tmp_path):
    ports = {f"{name}_port": 0 for name in ("shell", "iopub", "stdin", "control", "hb")}
    connection = {"ip": "0.0.0.0", "transport": "tcp", "key": "k", "signature_scheme": "hmac-sha256", **ports}
    (tmp_path / "c.json").write_text(json.dumps(connection))
    command = [binary, "jupyter", "kernel", tmp_path / "c.json"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert refused.returncode == 1 and "loopback" in refused.stderr


def test_install_keeps_its_options(binary, tmp_path):
    subprocess.run([binary, "jupyter", "install", "--prefix", tmp_path, "--device", "emulator"], check=True)
    specification = json.loads((tmp_path / "share/jupyter/kernels/rhai-cuda/kernel.json").read_text())
    assert specification["argv"][-1] == "--device=emulator"


def test_user_expressions_come_with_the_reply(kernel):
    reply, _ = kernel.run("let n = 6;", user_expressions={"good": "n * 7", "bad": "nope"})
    assert reply["user_expressions"]["good"]["data"]["text/plain"] == "42"
    assert reply["user_expressions"]["bad"]["status"] == "error"


def test_requests_may_leave_out_fields_that_have_defaults(kernel):
    kernel.client.history()
    assert kernel.reply()["history"] == []
    kernel.client.shell_channel.send(kernel.client.session.msg("execute_request", {"code": "1"}))
    assert kernel.reply()["execution_count"] == 1


def test_a_comm_that_nobody_serves_is_closed(kernel):
    opening = {"comm_id": "7", "target_name": "jupyter.widget", "data": {}}
    kernel.client.shell_channel.send(kernel.client.session.msg("comm_open", opening))
    while (message := kernel.client.get_iopub_msg(timeout=PATIENCE))["msg_type"] != "comm_close":
        pass
    assert message["content"]["comm_id"] == "7"
