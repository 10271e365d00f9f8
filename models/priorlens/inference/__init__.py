"""The PyMC model, its mode, and the samplers of its posterior."""

from priorlens.base.jit import give_pytensor_a_folder

give_pytensor_a_folder()
