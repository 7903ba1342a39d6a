"""The BPF program that keeps a cgroup off other tasks' GPUs. cgroup v2 has no other device control."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

from gpupool.runner.syscalls import syscall

NVIDIA_MAJOR = 195
_CONTROL_MINORS = (254, 255)  # nvidia-modeset and nvidiactl, which every CUDA process opens

_SYS_BPF = {"x86_64": 321, "aarch64": 280}
_PROG_LOAD, _PROG_ATTACH = 5, 8
_PROG_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI = 15, 6, 2

_LOAD_WORD, _AND, _MOVE, _JUMP_IF_EQUAL, _JUMP_UNLESS_EQUAL, _EXIT = 0x61, 0x57, 0xB7, 0x15, 0x55, 0x95
_VERDICT, _CONTEXT, _SCRATCH = 0, 1, 2
# struct bpf_cgroup_dev_ctx
_TYPE_OFFSET, _MAJOR_OFFSET, _MINOR_OFFSET = 0, 4, 8
_TYPE_MASK, _CHARACTER_DEVICE = 0xFFFF, 2


def _assemble(allowed_minors: Iterable[int]) -> bytes:
    # Opcode, target, source, offset, constant. Every jump goes to the two last instructions, which allow.
    program = [
        (_LOAD_WORD, _SCRATCH, _CONTEXT, _TYPE_OFFSET, 0),
        (_AND, _SCRATCH, 0, 0, _TYPE_MASK),
        (_JUMP_UNLESS_EQUAL, _SCRATCH, 0, 0, _CHARACTER_DEVICE),
        (_LOAD_WORD, _SCRATCH, _CONTEXT, _MAJOR_OFFSET, 0),
        (_JUMP_UNLESS_EQUAL, _SCRATCH, 0, 0, NVIDIA_MAJOR),
        (_LOAD_WORD, _SCRATCH, _CONTEXT, _MINOR_OFFSET, 0),
        *[(_JUMP_IF_EQUAL, _SCRATCH, 0, 0, minor) for minor in (*allowed_minors, *_CONTROL_MINORS)],
        (_MOVE, _VERDICT, 0, 0, 0),
        (_EXIT, 0, 0, 0, 0),
        (_MOVE, _VERDICT, 0, 0, 1),
        (_EXIT, 0, 0, 0, 0),
    ]
    allow_at = len(program) - 2
    code = b""
    for position, (opcode, target, source, offset, constant) in enumerate(program):
        if opcode in (_JUMP_IF_EQUAL, _JUMP_UNLESS_EQUAL):
            offset = allow_at - position - 1
        code += struct.pack("<BBhi", opcode, source << 4 | target, offset, constant)
    return code


def _bpf(command: int, attributes: bytes) -> int:
    machine = os.uname().machine
    if machine not in _SYS_BPF:
        raise OSError(errno.ENOSYS, f"BPF is not set up for {machine}")
    buffer = ctypes.create_string_buffer(attributes)
    return syscall(_SYS_BPF[machine], command, ctypes.addressof(buffer), len(attributes))


def attach_device_filter(cgroup_fd: int, allowed_minors: Iterable[int]) -> None:
    """It stays for as long as the cgroup does, whatever becomes of the launcher."""
    code = _assemble(allowed_minors)
    code_buffer, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(b"")
    addresses = ctypes.addressof(code_buffer), ctypes.addressof(licence)
    program_fd = _bpf(_PROG_LOAD, struct.pack("<IIQQ", _PROG_TYPE_CGROUP_DEVICE, len(code) // 8, *addresses))
    try:
        _bpf(_PROG_ATTACH, struct.pack("<IIII", cgroup_fd, program_fd, _ATTACH_CGROUP_DEVICE, _ALLOW_MULTI))
    finally:
        os.close(program_fd)
