#include "connectors/files/text_split.hpp"

#include "common/error.hpp"

namespace keyjoin {

TextSplit::TextSplit(ClientContext &context, const StreamSource &source, FileFormat format, const SplitRequest &request,
                     string name)
    : context(context), name(std::move(name)), source(source), format(format), request(request) {
}

void TextSplit::Read(DataChunk &output) {
	if (!records && format == FileFormat::JSON) {
		auto lines = OpenLines();
		records = ReadJsonLines(context, std::move(lines), source.FieldsOf(request, output), byte_limit);
	} else if (!records) {
		vector<string> declared;
		for (auto &column : source.columns) {
			declared.push_back(column.first);
		}
		records = ReadCsv(context, OpenLines(), source.FieldsOf(request, output), declared, name);
	}
	idx_t row = 0;
	for (optional<string_view> record; row < STANDARD_VECTOR_SIZE && (record = NextRecord());) {
		try {
			records->Decode(*record, row);
			row++;
		} catch (const BadRecord &error) {
			request.on_bad_record(Position(), *record, error.what());
		}
	}
	output.SetCardinality(row);
}

optional<string_view> TextSplit::NextRecord() {
	try {
		return records->Next();
	} catch (const BadRecord &error) {
		throw NamedError("BAD_INPUT.FILE", {Position(), error.what()});
	}
}

string TextSplit::Position() {
	return name + ", line " + to_string(LinesBefore() + records->Line());
}

} // namespace keyjoin
