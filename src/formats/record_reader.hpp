#pragma once

#include "formats/line_reader.hpp"

namespace keyjoin {

//! Reads the records of a text format. Finding a record and decoding it are two steps, so that a bad record can be
//! set aside as it was written, and reading can go on.
class RecordReader {
public:
	virtual ~RecordReader() = default;

	//! The next record's text, valid until the next call. After a BadRecord from here, nothing more can be read.
	virtual optional<string_view> Next() = 0;
	//! Decodes that record into the fields. Throws BadRecord; `row` can then be used again.
	virtual void Decode(string_view record, idx_t row) = 0;
	//! The line on which that record starts, counted from 1.
	virtual idx_t Line() const = 0;
};

//! One object a line. Blank lines are skipped. It reads the lines that start within the first `byte_limit` bytes.
unique_ptr<RecordReader> ReadJsonLines(ClientContext &context, LineReader lines, const RecordFields &fields,
                                       idx_t byte_limit);

//! RFC 4180 records under a header that names all `declared` columns, in any order and letter case.
//! The delimiter is whichever of comma, semicolon, tab and bar makes it do so. An empty field without quotes is NULL.
unique_ptr<RecordReader> ReadCsv(ClientContext &context, LineReader lines, const RecordFields &fields,
                                 const vector<string> &declared, const string &source_name);

} // namespace keyjoin
