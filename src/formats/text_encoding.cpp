#include "formats/text_encoding.hpp"

#include "formats/decompression.hpp"
#include "utf8proc_wrapper.hpp"

#include <array>

namespace keyjoin {

//! Enough to tell each of the signatures below from UTF-8 text.
static constexpr idx_t SIGNATURE_BYTES = 2;

static optional<Codec> CodecOfSignature(string_view signature) {
	return signature == "\x1F\x8B"   ? optional(Codec::GZIP)
	       : signature == "\x28\xB5" ? optional(Codec::ZSTANDARD)
	                                 : std::nullopt;
}

//! By the byte-order mark, or by the zero in a first character that is ASCII.
static optional<std::endian> Utf16OrderOf(string_view signature) {
	if (signature == "\xFF\xFE" || signature == "\xFE\xFF") {
		return signature[0] == '\xFF' ? std::endian::little : std::endian::big;
	}
	if (signature.size() == SIGNATURE_BYTES && (signature[0] == '\0') != (signature[1] == '\0')) {
		return signature[1] == '\0' ? std::endian::little : std::endian::big;
	}
	return std::nullopt;
}

namespace {
//! A ByteSource of UTF-8, over one of UTF-16. What is not UTF-16 becomes a byte that is not UTF-8.
class Utf16Source {
public:
	Utf16Source(ByteSource source, std::endian order) : source(std::move(source)), order(order) {
	}

	idx_t operator()(std::span<char> output) {
		while (position == converted.size() && !has_ended) {
			ConvertBlock();
		}
		const auto size = converted.copy(output.data(), output.size(), position);
		position += size;
		return size;
	}

private:
	void ConvertBlock() {
		std::array<char, 16384> block {};
		const auto size = source(block);
		has_ended = size == 0;
		input.append(block.data(), size);
		converted.clear();
		position = 0;
		idx_t taken = 0;
		while (taken + 2 <= input.size()) {
			const auto unit = UnitAt(taken);
			const bool is_high = unit >= 0xD800 && unit < 0xDC00;
			if (is_high && taken + 4 > input.size()) {
				break;
			}
			const auto low = is_high ? UnitAt(taken + 2) : 0;
			const bool is_pair = low >= 0xDC00 && low < 0xE000;
			Append(is_pair ? 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00) : unit);
			taken += is_pair ? 4 : 2;
		}
		input.erase(0, taken);
		converted += has_ended && !input.empty() ? "\xFF" : "";
	}

	int UnitAt(idx_t offset) const {
		const int first = static_cast<uint8_t>(input[offset]);
		const int second = static_cast<uint8_t>(input[offset + 1]);
		return order == std::endian::big ? first << 8 | second : second << 8 | first;
	}

	void Append(int code) {
		std::array<char, 4> bytes {};
		int length = 0;
		converted += Utf8Proc::CodepointToUtf8(code, length, bytes.data())
		                 ? string_view(bytes.data(), static_cast<idx_t>(length))
		                 : "\xFF";
	}

	ByteSource source;
	std::endian order;
	string input;
	string converted;
	idx_t position = 0;
	bool has_ended = false;
};

//! Shows the first bytes to `choose`, and then reads through the source that it returns.
class SniffingSource {
public:
	using Choose = ByteSource (*)(string_view signature, ByteSource whole);

	SniffingSource(ByteSource source, Choose choose) : source(std::move(source)), choose(choose) {
	}

	idx_t operator()(std::span<char> output) {
		while (choose) {
			std::array<char, SIGNATURE_BYTES> bytes {};
			const auto size = source(std::span(bytes).subspan(signature.size()));
			signature.append(&bytes.at(signature.size()), size);
			if (size == 0 || signature.size() == SIGNATURE_BYTES) {
				source = std::exchange(choose, nullptr)(signature, WithSignature());
			}
		}
		return source(output);
	}

private:
	ByteSource WithSignature() {
		return [first = signature, rest = std::move(source)](std::span<char> output) mutable {
			const auto size = first.copy(output.data(), output.size());
			first.erase(0, size);
			return size > 0 ? size : rest(output);
		};
	}

	ByteSource source;
	Choose choose;
	string signature;
};
} // namespace

ByteSource AsUtf8(ByteSource source) {
	const SniffingSource decompressed(std::move(source), [](string_view signature, ByteSource whole) {
		const auto codec = CodecOfSignature(signature);
		return codec ? Decompressed(*codec, std::move(whole)) : std::move(whole);
	});
	return SniffingSource(decompressed, [](string_view signature, ByteSource whole) {
		const auto order = Utf16OrderOf(signature);
		return order ? ByteSource(Utf16Source(std::move(whole), *order)) : std::move(whole);
	});
}

bool IsPlainText(string_view beginning) {
	const auto signature = beginning.substr(0, SIGNATURE_BYTES);
	return !CodecOfSignature(signature) && !Utf16OrderOf(signature);
}

} // namespace keyjoin
