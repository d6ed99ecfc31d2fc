channels: [conda-forge]
dependencies:
  - clang-tools=22.1
  - clang=22.1
  - ruff=0.16
  - mypy=2
