"""Builds the compiled modules; the rest of the packaging is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("koil/_core")
# Cython's memoryview support, compiled once instead of into every module.
SHARED = "koil._core._cyutility"

# Only the code may fuse or reorder arithmetic, or bits would depend on the compiler.
FLAGS = (
    ["/std:c11"]
    if sys.platform == "win32"
    else ["-O2", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
)
# Set by .ci/sanitize, which builds in a copy of the tree.
CHECKED = "KOIL_CHECKED" in os.environ
VECTORISE = [] if sys.platform == "win32" or CHECKED else ["-O3"]
if CHECKED:
    FLAGS += ["-Og", "-g1"]  # quick to compile, with line numbers in reports


def sources() -> list[Path]:
    """Each .pyx file, and each Python module that has a .pxd to give it types."""
    typed = [path.with_suffix(".py") for path in Path("koil").rglob("[!_]*.pxd")]
    return sorted([*Path("koil").rglob("*.pyx"), *filter(Path.exists, typed)])


def extension(source: Path) -> Extension:
    has_routines = source.stem == "simd"
    has_lanes = source.parent.name == "memory"
    headers = source.parent.glob("*.h") if has_routines or has_lanes else []
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()] + [(CORE / "routines.c").as_posix()] * has_routines,
        depends=[header.as_posix() for header in headers],
        include_dirs=[CORE.as_posix()],
        extra_compile_args=FLAGS + VECTORISE * (has_routines or has_lanes),
    )


# Where processes are spawned, Cython's workers import this file.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [
                Extension(SHARED, [f"{CORE}/_cyutility.c"], extra_compile_args=FLAGS),
                *map(extension, sources()),
            ],
            build_dir="build/cython",
            nthreads=os.cpu_count(),
            quiet=True,
            shared_utility_qualified_name=SHARED,
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "boundscheck": CHECKED,
                "cdivision": True,
                "initializedcheck": CHECKED,
                "show_performance_hints": not CHECKED,
                "wraparound": False,
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
