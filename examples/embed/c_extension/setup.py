from setuptools import Extension, setup

import nearwise

setup(ext_modules=[Extension("codebook", ["codebook.c"], include_dirs=[nearwise.get_include()])])
