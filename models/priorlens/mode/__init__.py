"""The models in PyMC, their modes by `find_MAP`, and the verdict on whether those are the penalised fits."""

from priorlens.numerics.jit import give_pytensor_a_folder

give_pytensor_a_folder()
