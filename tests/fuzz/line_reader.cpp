// A byte for how much each read gives, and text in any encoding.
#include "formats/decompression.hpp"
#include "targets.hpp"

namespace keyjoin {

static vector<string> LinesOf(string_view text, idx_t bytes_per_read) {
	const auto source = SourceOf(text);
	LineReader reader(
	    [&](std::span<char> buffer) { return source(buffer.first(std::min(buffer.size(), bytes_per_read))); }, true);
	vector<string> lines;
	while (const auto line = reader.Next()) {
		lines.emplace_back(*line);
	}
	return lines;
}

void FuzzLineReader(string_view input) {
	const idx_t bytes_per_read = TakeByte(input) + 1;
	Accepts<BadRecord>([&] {
		Require(LinesOf(input, bytes_per_read) == LinesOf(input, input.size()), "lines do not depend on the reads");
	});
}

} // namespace keyjoin
