"""Builds the core: the engine once, and the kernels once for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/_core")
PLATFORM = sysconfig.get_platform()
IS_MSVC = PLATFORM.startswith("win")
USES_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False, "freethreading_compatible": True}

# Given here because CFLAGS replaces Python's own flags.
GNU_FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",  # the exact distance must round alike everywhere
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-wrapv",
    "-fno-strict-aliasing",
    "-fvisibility=hidden",
    # GCC must unroll a tile's loops completely to keep its sums in registers. Clang ignores these.
    "--param=max-completely-peeled-insns=2000",
    "--param=max-completely-peel-times=32",
    "-Wno-unused-command-line-argument",
    "-Wno-unused-function",
    "-Wno-attributes",  # functions in a .pxd must say "inline", even those that are never_inlined
]
AVX2_FLAGS = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
AVX512_FLAGS = [*AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni"]


def instruction_sets() -> dict[str, list[str]]:
    """Each level that this platform has, with its compiler flags."""
    if not IS_MSVC and PLATFORM.endswith("x86_64"):
        return {"baseline": [], "avx2": AVX2_FLAGS, "avx512": AVX512_FLAGS}
    if not IS_MSVC and PLATFORM.endswith(("aarch64", "arm64")):
        return {"baseline": [], "dotprod": ["-march=armv8.2-a+dotprod"]}
    return {"baseline": []}


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        f"nearwise._core.{name}",
        [str(CORE / f"{name}.pyx")],
        include_dirs=[str(CORE), "src/nearwise/include"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if USES_STABLE_ABI else [],
        py_limited_api=USES_STABLE_ABI,
        depends=[str(header) for header in sorted(Path("src").rglob("*.h"))],
        extra_compile_args=["/O2", "/fp:precise"] if IS_MSVC else GNU_FLAGS + flags,
    )


if __name__ == "__main__":
    kernels = [extension(f"isa_{level}", flags) for level, flags in instruction_sets().items()]
    engine = [extension(path.stem, []) for path in sorted(CORE.glob("*.pyx")) if not path.stem.startswith("isa_")]
    setup(
        ext_modules=cythonize(
            kernels + engine,
            include_path=[str(CORE), "src"],
            build_dir="build/cython",
            nthreads=min(os.cpu_count() or 1, 4),
            compiler_directives=DIRECTIVES,
        ),
        options={
            "build_ext": {"parallel": os.cpu_count()},
            "editable_wheel": {"mode": "strict"},
            "bdist_wheel": {"py_limited_api": USES_STABLE_ABI and "cp311"},
        },
    )
