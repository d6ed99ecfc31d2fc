#pragma once

#include "formats/file_format.hpp"
#include "formats/record_reader.hpp"
#include "stream/source.hpp"

namespace keyjoin {

//! JSON Lines or CSV text, of which a subclass knows where it comes from.
class TextSplit : public StreamSplit {
public:
	TextSplit(ClientContext &context, const StreamSource &source, FileFormat format, const SplitRequest &request,
	          string name);

	void Read(DataChunk &output) final;

protected:
	virtual LineReader OpenLines() = 0;
	//! What to add to a line's number in the split, for its number in the whole input. Asked only for a bad record.
	virtual idx_t LinesBefore() = 0;

	ClientContext &context;
	const string name;
	//! For JSON: lines that start after this many bytes belong to the next split.
	idx_t byte_limit = NumericLimits<idx_t>::Maximum();

private:
	optional<string_view> NextRecord();
	string Position();

	const StreamSource &source;
	const FileFormat format;
	const SplitRequest &request;
	unique_ptr<RecordReader> records;
};

} // namespace keyjoin
