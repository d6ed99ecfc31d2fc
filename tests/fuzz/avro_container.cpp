// A byte that picks columns, and an object container file.
#include "targets.hpp"

namespace keyjoin {

void FuzzAvroContainer(string_view input) {
	const auto skipped = TakeByte(input);
	const auto path = WriteScratchFile("rows.avro", input);
	// `Reading` names these. BadRecord and the decompressors' errors are runtime errors.
	Accepts<std::runtime_error, Exception>([&] { CheckFile(*OpenAvro(FuzzContext(), path), skipped); });
}

} // namespace keyjoin
