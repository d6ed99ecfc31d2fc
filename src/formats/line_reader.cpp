#include "formats/line_reader.hpp"

#include "utf8proc_wrapper.hpp"

#include <array>

namespace keyjoin {

static constexpr idx_t BLOCK_BYTES = idx_t {256} << 10;
static constexpr string_view UTF8_MARK = "\xEF\xBB\xBF";
static constexpr string_view UTF16_LITTLE_ENDIAN_MARK = "\xFF\xFE";
static constexpr string_view UTF16_BIG_ENDIAN_MARK = "\xFE\xFF";

namespace {
//! A ByteSource of UTF-8, over one of UTF-16. What is not UTF-16 becomes a byte that is not UTF-8.
class Utf16Source {
public:
	Utf16Source(ByteSource source, string_view already_read, bool is_big_endian)
	    : source(std::move(source)), input(already_read), is_big_endian(is_big_endian) {
	}

	idx_t operator()(std::span<char> output) {
		idx_t size = 0;
		while (size + 4 <= output.size() && Have(1)) {
			auto code = TakeUnit();
			if (code >= 0xD800 && code < 0xDC00) {
				const auto low = TakeUnit();
				code = low >= 0xDC00 && low < 0xE000 ? 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00) : -1;
			}
			int length = 0;
			if (code < 0 || !Utf8Proc::CodepointToUtf8(code, length, &output[size])) {
				output[size] = '\xFF';
				length = 1;
			}
			size += static_cast<idx_t>(length);
		}
		return size;
	}

private:
	bool Have(idx_t count) {
		while (input.size() - position < count) {
			std::array<char, 4096> block {};
			const auto size = source(block);
			if (size == 0) {
				return false;
			}
			input.erase(0, std::exchange(position, 0)).append(block.data(), size);
		}
		return true;
	}

	int TakeUnit() {
		if (!Have(2)) {
			position = input.size();
			return -1;
		}
		const int first = static_cast<uint8_t>(input[position++]);
		const int second = static_cast<uint8_t>(input[position++]);
		return is_big_endian ? first << 8 | second : second << 8 | first;
	}

	ByteSource source;
	string input;
	idx_t position = 0;
	bool is_big_endian;
};
} // namespace

static bool IsUtf16(string_view beginning) {
	return beginning.starts_with(UTF16_LITTLE_ENDIAN_MARK) || beginning.starts_with(UTF16_BIG_ENDIAN_MARK);
}

//! By the first line ending outside quotes, as a CSV field may hold either.
static bool EndsLinesWithCr(string_view beginning) {
	bool is_quoted = false;
	for (idx_t i = 0; i < beginning.size(); i++) {
		is_quoted ^= beginning[i] == '"';
		if (!is_quoted && (beginning[i] == '\n' || beginning[i] == '\r')) {
			const auto after = beginning.find_first_not_of('\r', i);
			return after != string_view::npos && beginning[after] != '\n' &&
			       beginning.find('\n') > beginning.find('\r');
		}
	}
	return false;
}

bool LineReader::IsPlain(string_view beginning) {
	return !IsUtf16(beginning) && !EndsLinesWithCr(beginning);
}

LineReader::LineReader(ByteSource source, bool starts_at_beginning)
    : source(std::move(source)), needs_detection(starts_at_beginning) {
}

bool LineReader::Fill() {
	memmove(buffer.data(), buffer.data() + start, end - start);
	bytes_dropped += start;
	end -= std::exchange(start, 0);
	if (buffer.size() < end + BLOCK_BYTES + JSON_PADDING_BYTES) {
		buffer.resize(2 * end + BLOCK_BYTES + JSON_PADDING_BYTES);
	}
	const auto size = source({&buffer[end], BLOCK_BYTES});
	end += size;
	return size > 0;
}

void LineReader::DetectEncoding() {
	while (end < BLOCK_BYTES && Fill()) {
	}
	if (const string_view beginning(buffer.data(), end); IsUtf16(beginning)) {
		source = Utf16Source(std::move(source), beginning.substr(2), beginning.starts_with(UTF16_BIG_ENDIAN_MARK));
		end = 0;
		Fill();
	}
	const string_view beginning(buffer.data(), end);
	start = beginning.starts_with(UTF8_MARK) ? UTF8_MARK.size() : 0;
	terminator = EndsLinesWithCr(beginning) ? '\r' : '\n';
}

optional<string_view> LineReader::Next() {
	if (std::exchange(needs_detection, false)) {
		DetectEncoding();
	}
	const auto unread = [&] {
		return string_view(buffer.data() + start, end - start);
	};
	auto length = unread().find(terminator);
	while (length == string_view::npos) {
		const auto searched = unread().size();
		if (searched > MAX_RECORD_BYTES) {
			lines_read++;
			throw BadRecord("the line is longer than the limit of " +
			                StringUtil::BytesToHumanReadableString(MAX_RECORD_BYTES));
		}
		if (!Fill()) {
			break;
		}
		length = unread().find(terminator, searched);
	}
	if (start == end) {
		return std::nullopt;
	}
	const auto whole = unread().substr(0, length == string_view::npos ? length : length + 1);
	auto line = whole.substr(0, length);
	line.remove_suffix(line.ends_with('\r') ? 1 : 0);
	ending = whole.substr(line.size());
	start += whole.size();
	lines_read++;
	return line;
}

} // namespace keyjoin
