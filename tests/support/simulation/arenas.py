"""Tells the kernels' bounds check where each array of an arena ends. A gap follows each."""

import math

from simulation import memory


def install(module):
    create = module.Arena.__init__

    def create_and_describe(arena, *arguments, **options):
        create(arena, *arguments, **options)
        if block := memory.block_of(arena.buffer):
            block.arrays = [
                (block.start + start, block.start + start + math.prod(shape) * dtype.itemsize)
                for start, (shape, dtype) in arena._slots.values()
            ]

    module.Arena.__init__ = create_and_describe
