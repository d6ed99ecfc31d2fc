#include "common/text.hpp"
#include "formats/record_reader.hpp"

namespace keyjoin {

namespace {
class JsonLinesReader : public RecordReader {
public:
	JsonLinesReader(ClientContext &context, LineReader lines, const RecordFields &fields, idx_t byte_limit)
	    : lines(std::move(lines)), decoder(context, fields), byte_limit(byte_limit) {
	}

	optional<string_view> Next() override {
		while (lines.BytesRead() < byte_limit) {
			auto line = lines.Next();
			if (!line || !Trimmed(*line).empty()) {
				return line;
			}
		}
		return std::nullopt;
	}
	void Decode(string_view record, idx_t row) override {
		decoder.DecodePadded(record, row);
	}
	idx_t Line() const override {
		return lines.LinesRead();
	}

private:
	LineReader lines;
	JsonRowDecoder decoder;
	const idx_t byte_limit;
};
} // namespace

unique_ptr<RecordReader> ReadJsonLines(ClientContext &context, LineReader lines, const RecordFields &fields,
                                       idx_t byte_limit) {
	return make_uniq<JsonLinesReader>(context, std::move(lines), fields, byte_limit);
}

} // namespace keyjoin
