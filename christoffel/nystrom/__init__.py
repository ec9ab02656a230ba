"""The approximate solver: landmarks, cells, Gram sums, the solve and its audit.

Throughout, a row's *variance* is λℓ(x), its posterior variance under the kernel's Gaussian process.
It lies between 0 and k(x, x).
"""
