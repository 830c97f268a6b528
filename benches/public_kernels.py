"""Loads every CUDA file of some public repositories, and collects the PTX of each of their kernels once.

    python3 benches/public_kernels.py BINARY CHECKOUTS OUT

CHECKOUTS has a folder for each repository. OUT gets the PTX and `kernels.json`, which names the counted entries of each
module for the tests in tests/suite/emulator/coverage.rs.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

# By "file:kernel", the first that matches. They are the repositories' own, or `float` where any number type will do.
TEMPLATE_ARGUMENTS = {
    r":(sgemmWarptiling|runSgemmDoubleBuffering2)$": "128, 128, 16, 64, 64, 4, 8, 4, 128",
    r":sgemmDoubleBuffering$": "128, 256, 16, 128, 32, 1, 8, 8, 256",
    r":sgemm1DBlocktiling$": "64, 64, 8, 8",
    r":sgemmAutotuned$": "128, 128, 16, 8, 8",
    r":sgemm(2D|Vectorize|Resolve)": "128, 128, 8, 8, 8",
    r":sgemm_": "32",
    r"longstaff.*:compute_(final|partial_sums)": "128",
    r":(generate_paths|prepare_svd)_kernel": "256, PayoffPut",
    r"longstaff.*:": "128, PayoffPut",
    r":d_bench": "READ",
    r":[mM]atrixMul": "16",
    r"mergeSort/": "1U",
    r"InlineQ/.*:initRNG": "curandStateSobol32, curandDirectionVectors32_t",
    r"InlineQ/.*:computeValue": "float, curandStateSobol32",
    r":reduce[45]$": "float, 512",
    r":reduce[67]$": "float, 512, true",
    r":multi_warp_cg_reduce": "float, 1024, 512",
    r":reduce(Multi|Single)Pass": "512, true",
    r":build_quadtree_kernel": "128",
    r":JacobiIteration": "32, 6",
    r"alignedTypes.cu:": "RGBA32",
    r":(softmax_autoregressive_backward|wte_backward)_kernel": "256",
    r":fused_classifier_kernel5": "true, false",
    r":layernorm_backward_kernel": "floatX, floatX, floatX, floatX",
    r":matmul_backward_bias_kernel": "floatX, false",
    r":trimul_global": "matmul_tri3",
    r":adamw_kernel3": "floatX, floatX",
    r":copy_and_cast_kernel": "float, floatX",
    r"": "float",
}

# Answers each request with the signatures of its kernels and their module's PTX, or with an error.
LOADER = """
for request in parse_json(read_text(ARGS[0])).requests {
    let answer = #{signatures: [], ptx: ""};
    try {
        let options = #{include: request.include};
        let names = [request.instance];
        if request.instance == "" { names = kernels(request.path, options).values().map(|k| k.name); }
        for name in names {
            let k = kernel(request.path, name, options);
            let overloads = k.to_string().split("\\n");
            answer.signatures += overloads;
            if overloads.len() == 1 && !overloads[0].starts_with("template <") { answer.ptx = k.ptx; }
        }
    } catch (error) { answer.error = error.message; }
    write_text(request.answer, answer.to_json());
}
"""


def defines_kernel(path: Path) -> bool:
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", "", path.read_text(errors="replace"))
    return re.search(r"__global__[^;{]*\{", code) is not None


def include_folders(path: Path, checkouts: Path) -> list[str]:
    above = [folder for folder in path.parents if checkouts in folder.parents]
    folders = (folder / name for folder in above for name in ("", "inc", "include", "common", "Common", "src"))
    return [str(folder) for folder in folders if folder.is_dir()]


def load(binary: str, wanted: list[tuple[Path, str]], checkouts: Path, out: Path) -> list[dict[str, Any]]:
    answers = [out / f"answer-{number}.json" for number in range(len(wanted))]
    requests = [
        {"path": str(path), "include": include_folders(path, checkouts), "instance": instance, "answer": str(answer)}
        for (path, instance), answer in zip(wanted, answers, strict=True)
    ]
    (out / "requests.json").write_text(json.dumps({"requests": requests}))
    (out / "load.rhai").write_text(LOADER)
    with (out / "warnings.txt").open("a") as warnings:
        command = [binary, "--device", "emulator", str(out / "load.rhai"), str(out / "requests.json")]
        subprocess.run(command, stderr=warnings, check=True)
    return [json.loads(answer.read_text()) for answer in answers]


def instances(path: Path, signatures: list[str]) -> list[str]:
    names = (match[1] for it in signatures if (match := re.match(r"template <.*?> ([\w:]+)\(", it)))
    return [
        next(
            f"{name}<{given}>" for pattern, given in TEMPLATE_ARGUMENTS.items() if re.search(pattern, f"{path}:{name}")
        )
        for name in names
    ]


def definitions(ptx: str) -> dict[tuple[str, str, int], str]:
    """The entries by where they are written, which is the same in every file that includes them."""
    files = dict(re.findall(r'\.file\s+(\d+) "(.*?)"', ptx))
    found, on_line = {}, Counter[tuple[str, str]]()
    for entry, file, line in re.findall(r"\.entry ([\w$]+)\([^;{]*\{[\s\S]*?\.loc\s+(\d+) (\d+)", ptx):
        on_line[file, line] += 1
        found[files[file], line, on_line[file, line]] = entry
    return found


def main() -> None:
    binary, checkouts, out = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve()
    out.mkdir(parents=True)
    paths = sorted(it for it in checkouts.rglob("*.cu*") if it.suffix in (".cu", ".cuh") and defines_kernel(it))
    wholes = load(binary, [(path, "") for path in paths], checkouts, out)
    answers = {path: [whole] for path, whole in zip(paths, wholes, strict=True)}
    wanted = [(path, name) for path in paths for name in instances(path, answers[path][0]["signatures"])]
    for (path, _), answer in zip(wanted, load(binary, wanted, checkouts, out), strict=True):
        answers[path].append(answer)

    loaded, seen, modules = 0, set[tuple[str, str, int]](), dict[str, list[str]]()
    for path, parts in answers.items():
        if errors := [part["error"] for part in parts if "error" in part]:
            print(f"{path.relative_to(checkouts)}: {errors[0].splitlines()[0]}")
            continue
        loaded += 1
        found = [definitions(part["ptx"]) for part in parts]
        if len(set().union(*found)) != len(parts[0]["signatures"]):
            sys.exit(f"{path}: the PTX does not have one entry for each kernel")
        for number, (part, entries) in enumerate(zip(parts, found, strict=True)):
            if new := [entry for place, entry in entries.items() if place not in seen]:
                name = "_".join(path.relative_to(checkouts).parts) + f".{number}.ptx"
                (out / name).write_text(part["ptx"])
                modules[name] = new
                seen.update(entries)
    (out / "kernels.json").write_text(json.dumps(modules, indent=1))
    print(f"{loaded} of {len(paths)} files load, {loaded / len(paths):.1%}. They have {len(seen)} kernels.")


if __name__ == "__main__":
    main()
