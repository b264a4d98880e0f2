"""The lattice nodes over which the Gaussian kernel sums spread each state."""

import numpy as np

STENCIL_SIZE = 8  # nodes that a state is spread over: four standard deviations on either side
STENCIL_OFFSETS = np.arange(STENCIL_SIZE) - (STENCIL_SIZE // 2 - 1)
