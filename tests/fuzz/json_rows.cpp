// JSON records. All go into one row, as those after a bad one do.
#include "targets.hpp"

namespace keyjoin {

void FuzzJsonRows(string_view input) {
	SampleColumns columns;
	JsonRowDecoder decoder(FuzzContext(), columns.fields);
	while (!input.empty()) {
		if (Accepts<BadRecord>([&] { decoder.Decode(TakePart(input), 0); })) {
			CheckRow(columns.chunk, 0);
		}
	}
}

} // namespace keyjoin
