"""`python -m napari_noise2vst` is the noise2vst command."""

import sys

from napari_noise2vst.cli import main

if __name__ == "__main__":
    sys.exit(main())
