// Python, linked to the sanitizer's runtime, which must be loaded before the extension is. Unlike with LD_PRELOAD,
// servers do not inherit the runtime, while whatever is started as sys.executable has it.

extern "C" int Py_BytesMain(int count, char **arguments); // NOLINT(readability-identifier-naming)

int main(int count, char **arguments) {
	return Py_BytesMain(count, arguments);
}
