#include "stream/checked_file.hpp"

#include "common/error.hpp"

#include <zlib.h>

namespace keyjoin {

static string ChecksumLine(string_view text) {
	return StringUtil::Format("crc32 %08x\n", uint64_t {crc32_z(0, const_data_ptr_cast(text.data()), text.size())});
}

void WriteCheckedFile(const Path &path, const Json &content) {
	const auto line = content.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
	ReplaceFile(path, line + ChecksumLine(line));
}

Json ReadCheckedFile(const Path &path) {
	const auto text = ReadWholeFile(path);
	const auto line = string_view(text).substr(0, text.find('\n') + 1);
	auto content = Json::parse(line, nullptr, false);
	if (text.substr(line.size()) != ChecksumLine(line) || !content.is_object()) {
		throw NamedError("CHECKPOINT.DAMAGED", {path.string(), "its content does not match its checksum"});
	}
	return content;
}

} // namespace keyjoin
