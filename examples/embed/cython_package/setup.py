from Cython.Build import cythonize
from setuptools import Extension, setup

import nearwise

extension = Extension("clouds._routines", ["clouds/_routines.pyx"], include_dirs=[nearwise.get_include()])
setup(packages=["clouds"], ext_modules=cythonize([extension], language_level=3))
