from boundary.export cimport export_kernels

kernels = export_kernels()
