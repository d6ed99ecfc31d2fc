# For `make package`.
channels: [conda-forge]
dependencies:
  - patchelf=0.17
