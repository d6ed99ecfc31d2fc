// A byte that picks columns, and a file with a header.
#include "formats/decompression.hpp"
#include "formats/record_reader.hpp"
#include "targets.hpp"

namespace keyjoin {

void FuzzCsv(string_view input) {
	SampleColumns columns;
	const auto first = TakeByte(input);
	const RecordFields fields {columns.fields[first % columns.fields.size()],
	                           columns.fields[(first + 1) % columns.fields.size()]};
	const auto reader = ReadCsv(FuzzContext(), {SourceOf(input), true}, fields, {fields[0].first, fields[1].first}, "");
	Accepts<BadRecord>([&] {
		while (const auto record = reader->Next()) {
			if (Accepts<BadRecord>([&] { reader->Decode(*record, 0); })) {
				CheckValue(fields[0].second, 0);
				CheckValue(fields[1].second, 0);
			}
		}
	});
}

} // namespace keyjoin
