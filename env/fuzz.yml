# The compiler of `make fuzz`, with libFuzzer and the sanitizers' runtimes.
channels: [conda-forge]
dependencies:
  - clang=22.1
  - compiler-rt=22.1
  - llvm-tools=22.1  # for function names in reports
