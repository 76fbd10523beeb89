"""Compile for an H100, on a machine with no GPU, every program that the GPU check runs.

The check runs first on xla:cuda with the CPU's plugin standing in, so that yatbox takes its CUDA
branches, and XLA saves each program. CUDA's plugin then compiles those through PJRT's C interface.
Usage: h100.py FOLDER_OF_CUDA_WHEELS FOLDER_OF_CPU_PLUGIN CHECK
"""

import ctypes
import mmap
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Places in the table of pjrt_c_api.h, which only ever grows at its end, after a header of five words.
HEADER, ERROR_MESSAGE, INITIALIZE, DESTROY, SERIALIZE, CREATE_TOPOLOGY, COMPILE = 5, 1, 3, 40, 49, 82, 89
ONE_DEVICE = bytes.fromhex("1a0420012801")  # A CompileOptionsProto: one replica, one partition.
Words = ctypes.Array[ctypes.c_size_t]


def address(content: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value or 0


def struct(*fields: int | bytes) -> Words:
    """PJRT's structs are words: their size, an extension, and the fields. Bytes are a pointer and a length."""
    words = [0, 0]
    for field in fields:
        words += [field] if isinstance(field, int) else [address(field), len(field)]
    made = (ctypes.c_size_t * len(words))(8 * len(words), *words[1:])
    made.kept = fields  # type: ignore[attr-defined]
    return made


class Compiler:
    def __init__(self, plugin: Path) -> None:
        library = ctypes.CDLL(str(plugin))
        library.GetPjrtApi.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p))
        self.table = library.GetPjrtApi()
        self.call(INITIALIZE)
        string = 0
        settings = [struct(b"target_config", string, description(plugin)), struct(b"topology", string, b"1x1x1")]
        options = b"".join(map(bytes, settings))
        self.topology = self.call(CREATE_TOPOLOGY, b"", address(options), len(settings), 0)[-1]

    def call(self, function: int, *fields: int | bytes) -> Words:
        arguments = struct(*fields)
        if error := self.table[HEADER + function](arguments):
            self.table[HEADER + ERROR_MESSAGE](message := struct(error, 0, 0))
            raise RuntimeError(ctypes.string_at(*message[-2:]).decode())
        return arguments

    def compile(self, module: bytes) -> bytes:
        program = struct(module, b"hlo")
        executable = self.call(COMPILE, self.topology, ctypes.addressof(program), ONE_DEVICE, 0, 0)[-1]
        compiled = ctypes.string_at(*self.call(SERIALIZE, executable, 0, 0, 0, 0)[3:5])
        self.call(DESTROY, executable)
        return compiled


def description(plugin: Path) -> bytes:
    """XLA's own description of the card, which the plugin holds as text."""
    with plugin.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        last = b'device_description_str: "NVIDIA H100 80GB HBM3"'
        end = content.find(last)
        return content[content.rfind(b"gpu_device_info {", 0, end) : end + len(last)]


def module_in(dump: bytes) -> bytes:
    """A dump's first field is the module: a tag, a length in groups of seven bits, and the content."""
    start = next(at for at in range(1, len(dump)) if dump[at] < 128) + 1
    return dump[start : start + sum((byte & 127) << 7 * place for place, byte in enumerate(dump[1:start]))]


def programs_of(check: Path, cpu_plugin: Path, scratch: Path) -> tuple[set[bytes], list[str]]:
    """The programs that the check runs, and the flags that yatbox sets for CUDA."""
    (scratch / "pjrt_c_api_cuda_plugin.so").symlink_to(cpu_plugin.resolve())
    dumping = f'--xla_dump_to="{scratch}" --xla_dump_hlo_as_proto --xla_dump_include_timestamp'
    environment = {"PJRT_PLUGIN_LIBRARY_PATH": str(scratch), "GOPJRT_CUDA_CHECKS": "0"}
    environment["XLA_FLAGS"] = f"{dumping} {os.environ.get('XLA_FLAGS', '')}"
    if subprocess.run([sys.executable, check], env=os.environ | environment).returncode:
        sys.exit("the check fails with the CPU standing in for the GPU")
    flags = re.findall(r"^(xla_gpu_\w+): (\w+)$", next(scratch.glob("*.debug_options")).read_text(), re.M)
    modules = {module_in(dump.read_bytes()) for dump in scratch.glob("*.before_optimizations.hlo.pb")}
    return modules, [f"--{name}={value}" for name, value in flags]


def main() -> None:
    wheels, cpu, check = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        modules, flags = programs_of(check, cpu / "xla_plugins" / "xla_cpu_pjrt" / "xla_cpu_pjrt.so", Path(scratch))
    toolkit = wheels.resolve() / "nvidia" / "cu13"
    os.environ |= {"XLA_FLAGS": " ".join([*flags, f'--xla_gpu_cuda_data_dir="{toolkit}"']), "TF_CPP_MIN_LOG_LEVEL": "2"}
    compiler = Compiler(wheels / "jax_plugins" / "xla_cuda13" / "xla_cuda_plugin.so")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        with_kernels = sum(b"sm_90" in compiled for compiled in pool.map(compiler.compile, modules))
    print(f"{len(modules)} programs compiled with {' '.join(flags)}; {with_kernels} have kernels for sm_90")
    sys.exit(not with_kernels)


if __name__ == "__main__":
    main()
