from Cython.Build import cythonize
from setuptools import setup

import koil

setup(
    py_modules=[],
    ext_modules=cythonize(
        "*.pyx", include_path=[koil.get_include()], build_dir="build"
    ),
)
