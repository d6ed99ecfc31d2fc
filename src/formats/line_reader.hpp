#pragma once

#include "formats/json_rows.hpp"

namespace keyjoin {

//! Fills the start of the buffer, and returns how many bytes it wrote. 0 is the end.
using ByteSource = std::function<idx_t(std::span<char>)>;

inline constexpr idx_t MAX_RECORD_BYTES = idx_t {64} << 20;

//! Splits text into lines. It drops a byte-order mark, converts UTF-16 that has one, and takes LF, CRLF or CR.
class LineReader {
public:
	//! In mid-file there is no mark to look for, and lines end in LF.
	LineReader(ByteSource source, bool starts_at_beginning);

	//! Without its ending. Valid until the next call, and followed by JSON_PADDING_BYTES of readable memory.
	//! Throws BadRecord for a line over MAX_RECORD_BYTES, after which nothing more can be read.
	optional<string_view> Next();
	//! What ended the last line.
	string_view Ending() const {
		return ending;
	}
	idx_t LinesRead() const {
		return lines_read;
	}
	//! Those of the lines so far, with their endings. In plain text, this is the offset in the source.
	idx_t BytesRead() const {
		return bytes_dropped + start;
	}

	//! Whether text that starts like this can be cut at any LF and read in parts.
	static bool IsPlain(string_view beginning);

private:
	bool Fill();
	void DetectEncoding();

	ByteSource source;
	bool needs_detection;
	char terminator = '\n';
	string_view ending;
	string buffer;
	idx_t start = 0;
	idx_t end = 0;
	idx_t bytes_dropped = 0;
	idx_t lines_read = 0;
};

} // namespace keyjoin
