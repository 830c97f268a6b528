"""A Jupyter client that runs cells and collects what they give."""

from jupyter_client.manager import start_new_kernel

PATIENCE = 120


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(kernel_name="rhai-cuda", cwd=folder)

    def run(self, code, cell=None, **options):
        """The reply, and the content of each output by its type. JupyterLab names each `cell` like this."""
        self.client.session.metadata = {"cellId": cell} if cell else {}
        messages = []
        reply = self.client.execute_interactive(code, timeout=PATIENCE, output_hook=messages.append, **options)
        outputs = {}
        for message in messages:
            outputs.setdefault(message["msg_type"], []).append(message["content"])
        return reply["content"], outputs

    def value(self, code, form="text/plain", cell=None):
        reply, outputs = self.run(code, cell)
        assert reply["status"] == "ok", reply
        return outputs["execute_result"][0]["data"][form]

    def error(self, code, cell=None):
        reply, _ = self.run(code, cell)
        assert reply["status"] == "error", reply
        return "\n".join(reply["traceback"])

    def printed(self, code):
        return [output["text"] for output in self.run(code)[1]["stream"] if output["name"] == "stdout"]

    def wait_for_output(self, text):
        while text not in self.client.get_iopub_msg(timeout=PATIENCE)["content"].get("text", ""):
            pass

    def reply(self):
        return self.client.get_shell_msg(timeout=PATIENCE)["content"]
